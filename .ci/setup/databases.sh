# Servers for the store's tests. MySQL is not in Debian.
apt_install mariadb-server postgresql openssl
conda_env mysql mysql-server
export STEPWATCH_TEST_MARIADB=/usr/sbin/mariadbd
export STEPWATCH_TEST_MYSQL=$TOOLS/mysql/bin/mysqld
STEPWATCH_TEST_POSTGRES=$(ls -d /usr/lib/postgresql/*/bin | tail -1)
export STEPWATCH_TEST_POSTGRES
