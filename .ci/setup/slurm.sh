apt_install slurmctld slurmd slurm-client munge
export STEPWATCH_TEST_SLURM=/usr/sbin
