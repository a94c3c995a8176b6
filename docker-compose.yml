services:
  oddsmith:
    build: .
    command: [serve, --host, 0.0.0.0, --demo]
    # Keys travel in the clear, so other machines should come through a proxy that speaks https.
    ports:
      - 127.0.0.1:8000:8000
    environment:
      ODDSMITH_DATABASE_URL: postgresql://oddsmith@postgres/oddsmith
      PGPASSWORD: &password ${POSTGRES_PASSWORD:?set it to a secret, such as the output of openssl rand -hex 24}
      ODDSMITH_API_KEYS: ${ODDSMITH_API_KEYS:?set it to a secret, such as the output of openssl rand -hex 24}
      ODDSMITH_PREDICT_KEYS: ${ODDSMITH_PREDICT_KEYS:-}
      ODDSMITH_WEBHOOK_URL: ${ODDSMITH_WEBHOOK_URL:-}
      ODDSMITH_WEBHOOK_SECRET: ${ODDSMITH_WEBHOOK_SECRET:-}
      # Sentence encoders, such as Xenova/all-MiniLM-L6-v2.
      ODDSMITH_ENCODERS: ${ODDSMITH_ENCODERS:-}
      # With the cluster profile, set it to tcp://dask-scheduler:8786.
      ODDSMITH_DASK_SCHEDULER: ${ODDSMITH_DASK_SCHEDULER:-}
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
    # Parallel queries and vacuums share memory through /dev/shm, of which Docker gives only 64 MB.
    shm_size: 1g
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up a new volume answers only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, oddsmith]
      interval: 2s
      retries: 30
    restart: unless-stopped

  # Whoever reaches Dask can run any code on it, so none of its ports is published.
  dask-scheduler: &dask
    profiles: [cluster]
    build: .
    entrypoint: [dask]
    command: [scheduler, --host, dask-scheduler, --port, "8786", --no-dashboard]
    healthcheck:
      disable: true # the image's own asks for the API
    init: true
    restart: unless-stopped

  dask-worker:
    <<: *dask
    command: [worker, "tcp://dask-scheduler:8786", --nthreads, "1", --no-dashboard]
    environment:
      PGPASSWORD: *password
    depends_on: [dask-scheduler]
    # Dask reads this limit, and spills to disk before it reaches it.
    mem_limit: 4g
    scale: 2

volumes:
  postgres:
