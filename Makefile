# Each target sets up what it needs. ARGS goes to the command that it runs:
#   make crawl ARGS="-a columns=104"        make test ARGS="tests/site -k refresh"

VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
# On an old system, an older wheel is better than a newer release that needs a compiler.
INSTALL := $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --prefer-binary

.PHONY: help crawl demo test quick lint redis

help:
	@echo "make crawl   crawl the site into ./data"
	@echo "make demo    crawl a made-up site into ./demo-data, with no network"
	@echo "make test    run the tests"
	@echo "make quick   run those that start no crawler and no server but Redis"
	@echo "make lint    check style, types and imports"

crawl: $(VENV)/.run redis
	@$(VENV)/bin/scrapy crawl nhsa $(ARGS)

demo: $(VENV)/.run redis
	@$(VENV)/bin/scrapy nhsa demo $(ARGS)

# Most tests wait for a process or a server, so more of them than cores run at once.
test: $(VENV)/.test redis
	@$(VENV)/bin/pytest -n 8 --dist worksteal $(ARGS)

quick: $(VENV)/.test redis
	@QUICK_TESTS=1 $(VENV)/bin/pytest -n 3 --dist worksteal -m "not slow" -q -r fE $(ARGS)

lint: $(VENV)/.test
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/lint-imports
	$(VENV)/bin/mypy --strict

redis: | $(VENV)/bin/pip
	@sh scripts/install-redis.sh $(VENV)

$(VENV)/bin/pip:
	@sh scripts/make-venv.sh $(VENV)

$(VENV)/.run: setup.cfg | $(VENV)/bin/pip
	@echo "Installing scrapy-nhsa[all] and its dependencies into $(VENV)"
	@$(INSTALL) -e ".[all]"
	@touch $@

$(VENV)/.test: setup.cfg | $(VENV)/bin/pip
	@echo "Installing scrapy-nhsa[all,test] and its dependencies into $(VENV)"
	@$(INSTALL) -e ".[all,test]"
	@touch $@ $(VENV)/.run
