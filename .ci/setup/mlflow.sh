# A real MLflow server. stepwatch itself needs only the client.
python_env mlflow 3.11 mlflow==3.19.0
export STEPWATCH_TEST_MLFLOW=$TOOLS/mlflow/bin/mlflow
