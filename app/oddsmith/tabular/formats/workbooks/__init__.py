"""These modules read xlsx, xls and ods workbooks."""
