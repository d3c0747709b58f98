# The examples and the libraries' own wrappers. Their pins conflict, so each has an environment.

FRAMEWORKS := own_bot sb3 torchrl tianshou rllib language_model
FRAMEWORK_TESTS := $(FRAMEWORKS:%=test-framework-%)

# Gymnasium's RecordVideo needs moviepy, which holds Pillow back, so it too is kept out of $(VENV).
.venvs/sb3/.installed: TEST_PACKAGES := moviepy pygame-ce
.venvs/own_bot/.installed: $(wildcard examples/own_bot/*.py examples/own_bot/*.toml)

$(FRAMEWORKS:%=.venvs/%/.installed): .venvs/%/.installed: examples/requirements/%.txt pyproject.toml constraints.txt
	$(PYTHON) -m venv .venvs/$*
	.venvs/$*/bin/pip install --quiet -c constraints.txt -e . -r $< pytest $(TEST_PACKAGES)
	touch $@

.PHONY: test-frameworks test-oldest $(FRAMEWORK_TESTS)

test-frameworks: $(FRAMEWORK_TESTS) test-oldest

$(FRAMEWORK_TESTS): test-framework-%: .venvs/%/.installed
	.venvs/$*/bin/pytest -q -m frameworks -k $* tests/integrations/test_frameworks.py tests/language/test_language_model_example.py

test-oldest: .venvs/rllib/.installed .venvs/sb3/.installed
	.venvs/rllib/bin/pytest -q $(addprefix tests/envs/test_,contract.py aec_env.py gymnasium_env.py vector_env.py pool.py)
	.venvs/sb3/bin/pytest -q tests/envs/test_contract.py $(addprefix tests/integrations/test_,sb3_env.py sb3_self_play.py)
