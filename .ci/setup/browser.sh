# Chromium, which Playwright drives through the dashboard.
apt_install chromium fonts-dejavu-core
export STEPWATCH_TEST_CHROMIUM=/usr/bin/chromium
