package toolchain

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// TestMain stands in for a Python if there is an answer beside this program: its path, or else why it fails.
func TestMain(m *testing.M) {
	program, _ := os.Executable()
	answer, err := os.ReadFile(program + ".answer")
	if err != nil {
		os.Exit(m.Run())
	}
	fmt.Print(string(answer), "\r\n")
	if !filepath.IsAbs(string(answer)) {
		os.Exit(9009)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestTheSystemsPythonIsTheFirstThatWorks(t *testing.T) {
	const (
		stub      = "Python was not found; run without arguments to install from the Microsoft Store"
		fromStore = `C:\Users\A\AppData\Local\Microsoft\WindowsApps\PythonSoftwareFoundation.Python.3.12\python.exe`
		ordinary  = `C:\José 日本\python.exe`
	)
	program, _ := os.Executable()
	image, err := os.ReadFile(program)
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		answers       map[string]string
		want, problem string
	}{
		{map[string]string{"python": ordinary, "py": `C:\other.exe`}, ordinary, ""},
		{map[string]string{"python": stub, "py": ordinary}, ordinary, ""},
		{map[string]string{"python": fromStore, "python3": ordinary}, ordinary, ""},
		{map[string]string{"python": fromStore}, fromStore, ""},
		{map[string]string{"python": stub}, "", "python.exe says: Python was not found"},
		{nil, "", "no python or py on PATH"},
	} {
		dir := t.TempDir()
		t.Setenv("PATH", dir)
		for name, answer := range test.answers {
			write(t, filepath.Join(dir, name+".exe"), string(image))
			write(t, filepath.Join(dir, name+".exe.answer"), answer)
		}
		if got, err := systemPython(t.Context()); got != test.want || !strings.Contains(fmt.Sprint(err), test.problem) {
			t.Errorf("with %v: got %q, %v", test.answers, got, err)
		}
	}
}

func TestPythonIsFoundInScriptsOrAboveIt(t *testing.T) {
	root := t.TempDir()
	for _, want := range []string{filepath.Join(root, "python.exe"), programIn(root, "python")} {
		write(t, want, "")
		if got, err := pythonBeside(programIn(root, compilerName)); got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestAnEnvironmentNeedsThePythonThatMadeIt(t *testing.T) {
	dir, home := t.TempDir(), filepath.Join(t.TempDir(), "José 日本")
	write(t, programIn(dir, "python"), "")
	write(t, filepath.Join(dir, "pyvenv.cfg"), "home = "+home+"\r\nversion = 3.12.0\r\n")
	before := hasPython(dir)
	write(t, filepath.Join(home, "python.exe"), "")
	if after := hasPython(dir); before || !after {
		t.Errorf("without it: %v; with it: %v", before, after)
	}
}

func TestTheLinkerGetsOnlyAPlainFolder(t *testing.T) {
	// No such folders exist, so they have no short names.
	for _, test := range []struct{ work, temporary, want string }{
		{`C:\none\work`, `C:\none\temp`, `C:\none\work`},
		{`C:\none\José`, `C:\none\temp`, `C:\none\temp`},
		{`C:\none\R&D`, `C:\none\my temp`, ""},
	} {
		t.Setenv("TMP", test.temporary)
		env, err := LinkerEnv(test.work), CheckLinkerFolder(test.work)
		if works := test.want != ""; slices.Contains(env, "TMP="+test.want) != works || (err == nil) != works {
			t.Errorf("for %s: got %q, %v", test.work, env, err)
		}
	}
}
