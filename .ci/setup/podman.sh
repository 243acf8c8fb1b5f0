apt_install podman runc catatonit busybox-static docker-registry python3 python3-venv
conda_env docker docker-cli=28
conda_env apptainer apptainer

# Podman runs as nobody, who cannot read every Python. This JAX is for Debian's own.
make_container_jax() {
  /usr/bin/python3 -m venv "$TOOLS/container-jax" && "$TOOLS/container-jax/bin/pip" install -q "$@"
}
once container-jax make_container_jax jax==0.10.2
export STEPWATCH_TEST_APPTAINER=$TOOLS/apptainer/bin
export STEPWATCH_TEST_PODMAN=$TOOLS/container-jax STEPWATCH_TEST_DOCKER=$TOOLS/docker/bin/docker
