import signal

import hypothesis

hypothesis.settings.register_profile("few", max_examples=3)  # For --hypothesis-profile, where tests are slow.
hypothesis.settings.register_profile("usual", max_examples=25)
hypothesis.settings.load_profile("usual")


def pytest_addoption(parser):
    parser.addoption("--guards", action="store_true", help="put guard pages and canaries around every table")


def pytest_configure(config):
    if config.getoption("--guards"):
        from tests.kernels import guards

        guards.install()
        config.pluginmanager.register(guards)


# A shell's background job ignores Ctrl-C, and the programs that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
