# Linters for the GitHub workflows, and the jq that their steps call.
conda_env actionlint actionlint=1.7.12 shellcheck jq
python_env zizmor 3.12 zizmor==1.33.1
export STEPWATCH_TEST_WORKFLOW_TOOLS=$TOOLS/actionlint/bin:$TOOLS/zizmor/bin
