# Chromium, which Playwright drives through the dashboard, and Firefox, in which every page is loaded.
apt_install chromium firefox-esr fonts-dejavu-core
export STEPWATCH_TEST_CHROMIUM=/usr/bin/chromium
export STEPWATCH_TEST_FIREFOX=/usr/bin/firefox-esr
