"""Follows docs/tutorial.md: saves its script, makes its edits and runs its commands."""

import re
import subprocess
import sys

PROMPT = "(tilewright) "


def without_figures(text):
    """Times, rates and the padding round them vary; an array's elements do not."""
    if text.startswith("["):
        return text
    return re.sub(r"\s*\d[\d.]*( (us|ms|s)\b)?\s*|\s+", " ", text).strip()


def check_command(block, directory):
    command, *shown = block.splitlines()
    typed = [line.removeprefix(PROMPT) for line in shown if line.startswith(PROMPT)]
    done = subprocess.run(
        [sys.executable, "-m", *command.split()[1:]],
        cwd=directory,
        input="\n".join([*typed, ""]),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    printed = done.stdout.replace(f"{directory}/", "").replace(PROMPT, "").splitlines()
    for line in shown:
        if line != "..." and not line.startswith(PROMPT):
            assert without_figures(line) in map(without_figures, printed), done.stdout


def test_tutorial(request, tmp_path):
    text = (request.config.rootpath / "docs" / "tutorial.md").read_text()
    script = tmp_path / "norms.py"
    for kind, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if kind == "python":
            script.write_text(block)
        elif kind == "diff":
            old, new = (
                "".join(re.findall(rf"^\{sign}(.*\n)", block, re.MULTILINE)) for sign in "-+"
            )
            assert old in script.read_text()
            script.write_text(script.read_text().replace(old, new))
        else:
            check_command(block, tmp_path)
    assert (tmp_path / "times.png").read_bytes().startswith(b"\x89PNG")
