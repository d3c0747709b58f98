"""The example with a real model. `make test-frameworks` runs it in an environment of its own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "language_model.py"


@pytest.mark.frameworks
def test_language_model_makes_moves_of_its_own_and_they_are_graded():
    command = [sys.executable, EXAMPLE]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Result without luck") == 6
    prompts = int(re.search(r"Prompts sent: (\d+)", result.stdout)[1])
    own_moves = int(re.search(r"Its (\d+) own moves lost [\d.]+%", result.stdout)[1])
    assert prompts == result.stdout.count("The model replies") >= own_moves > 0
