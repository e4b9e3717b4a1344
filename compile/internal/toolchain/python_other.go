//go:build !windows

package toolchain

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
)

const (
	programFolder = "bin"
	programSuffix = ""
	pythonName    = "python3"
	pipSettings   = "pip.conf"
	pythonNeeds   = "the compiler needs Python 3.10 or later, with its venv module (python3-venv on Debian and Ubuntu)"
)

// isolated are the flags with which Python ignores the working folder and its own variables.
var isolated = []string{"-I"}

func systemPython(context.Context) (string, error) {
	python, err := exec.LookPath(pythonName)
	if err != nil {
		return "", errors.New("there is no python3 on PATH")
	}
	return python, nil
}

func pythonBeside(compiler string) (string, error) {
	return exec.LookPath(filepath.Join(filepath.Dir(compiler), pythonName))
}

// hasPython follows the environment's link.
func hasPython(dir string) bool { return exists(programIn(dir, pythonName)) }
