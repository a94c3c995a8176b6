"""Read xlsx, xls and ods workbooks."""
