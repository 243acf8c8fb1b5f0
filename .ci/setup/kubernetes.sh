apt_install openssl
conda_env kubernetes kubernetes-server=1.34 kubernetes-client=1.34 etcd
export STEPWATCH_TEST_KUBERNETES=$TOOLS/kubernetes/bin
