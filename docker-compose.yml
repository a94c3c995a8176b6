services:
  oddsmith:
    build: .
    # No keys are asked for, so the port is published to this machine alone.
    command: [serve, --host, 0.0.0.0, --no-auth, --demo]
    ports:
      - 127.0.0.1:8000:8000
    environment:
      ODDSMITH_DATABASE_URL: postgresql://oddsmith@postgres/oddsmith
      PGPASSWORD: &password ${POSTGRES_PASSWORD:-oddsmith}
    depends_on:
      postgres:
        condition: service_healthy
    init: true
    restart: unless-stopped

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: oddsmith
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up a new volume answers only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, oddsmith]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  postgres:
