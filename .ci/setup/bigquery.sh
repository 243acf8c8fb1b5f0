# A BigQuery emulator. It would download DuckDB's spatial extension, so that comes as a package too.
python_env bigquery 3.12 bqemulator==1.4.0 duckdb==1.5.5 duckdb-extension-spatial==1.5.5 numpy
export STEPWATCH_TEST_BIGQUERY=$TOOLS/bigquery/bin
