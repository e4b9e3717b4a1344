package toolchain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/compile/internal/tool"
)

const (
	programFolder = "Scripts"
	// Only an .exe will do. A batch file would have cmd.exe read its arguments.
	programSuffix = ".exe"
	pythonName    = "python"
	pipSettings   = "pip.ini"
	pythonNeeds   = "the compiler needs a 64-bit Python 3.10 or later, such as python.org's"

	// identifyScript prints the interpreter's own file, which a launcher or a shim hides.
	identifyScript = "import sys; " +
		"sys.version_info[:2] < (3, 10) and sys.exit('it is Python ' + sys.version.split()[0]); " +
		"sys.maxsize < 2**32 and sys.exit('it is a 32-bit Python'); " +
		"print(sys.executable)"
)

// isolated are the flags with which Python ignores the working folder and its own variables, and still writes UTF-8.
var isolated = []string{"-I", "-X", "utf8"}

var homeLine = regexp.MustCompile(`(?m)^home *= *(.*?)\r?$`)

// systemPython runs each candidate, since Windows has a python.exe that only points to the Microsoft Store.
// A Python from that store comes last: what it writes under AppData may be hidden from other programs.
func systemPython(ctx context.Context) (string, error) {
	var fromStore string
	var problems []string
	for _, command := range [][]string{{"python"}, {"py", "-3"}, {"python3"}} {
		program, err := exec.LookPath(command[0])
		if err != nil {
			continue
		}
		output, err := probe(ctx, slices.Concat([]string{program}, command[1:], isolated, []string{"-c", identifyScript})...)
		switch python := tool.LastLine(output); {
		case err != nil:
			problems = append(problems, fmt.Sprintf("%s says: %v", program, err))
		case !filepath.IsAbs(python):
			problems = append(problems, program+" is not Python")
		case strings.Contains(python, `\WindowsApps\`):
			fromStore = cmp.Or(fromStore, python)
		default:
			return python, nil
		}
	}
	if fromStore != "" {
		return fromStore, nil
	}
	return "", errors.New(cmp.Or(strings.Join(problems, "; "), "there is no python or py on PATH"))
}

// pythonBeside also looks above Scripts, where a Python that is no virtual environment has it.
func pythonBeside(compiler string) (string, error) {
	dir := filepath.Dir(compiler)
	python, err := exec.LookPath(filepath.Join(dir, pythonName+programSuffix))
	if err != nil && strings.EqualFold(filepath.Base(dir), programFolder) {
		return exec.LookPath(filepath.Join(filepath.Dir(dir), pythonName+programSuffix))
	}
	return python, err
}

// hasPython also looks for the Python that the environment's launcher starts.
func hasPython(dir string) bool {
	settings, _ := os.ReadFile(filepath.Join(dir, "pyvenv.cfg"))
	home := homeLine.FindSubmatch(settings)
	if home == nil || !exists(programIn(dir, pythonName)) {
		return false
	}
	_, err := os.Lstat(filepath.Join(string(home[1]), pythonName+programSuffix)) // One from the store is a link that leads nowhere.
	return err == nil
}
