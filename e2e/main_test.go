package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ireerun/ireerun/internal/systemtest"
	"github.com/ireerun/ireerun/plugins"
)

// Commands run in the folder of the input files, so these paths start there.
const (
	inputs   = "../testdata/cases/inputs"
	cases    = "../"
	features = "../../features/"
	releases = "../../releases/"
)

var drivers = []string{"local-sync", "local-task"}

// binDir holds the command, and links to it with the names of the stock tools.
var binDir string

func TestMain(m *testing.M) {
	plugins.Embed()
	code, err := buildAndRun(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func buildAndRun(m *testing.M) (code int, err error) {
	binDir, err = os.MkdirTemp("", "ireerun-e2e")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(binDir)
	if err := build(binDir, "ireerun", "../cmd/ireerun"); err != nil {
		return 0, err
	}
	for _, tool := range []string{"iree-run-module", "iree-benchmark-module", "iree-check-module"} {
		if err := alias(filepath.Join(binDir, "ireerun"+exe), filepath.Join(binDir, tool+exe)); err != nil {
			return 0, err
		}
	}
	return m.Run(), nil
}

// alias gives a program another name, as its users do.
func alias(program, path string) error {
	if runtime.GOOS == "windows" {
		return os.Link(program, path)
	}
	return os.Symlink(program, path)
}

// build puts a program into a folder. Under Wine there is no Go, and TEST_PROGRAMS names a folder that has it.
func build(folder, name, source string) error {
	path := filepath.Join(folder, name+exe)
	if prebuilt := os.Getenv("TEST_PROGRAMS"); prebuilt != "" {
		data, err := os.ReadFile(filepath.Join(prebuilt, name+exe))
		return errors.Join(err, os.WriteFile(path, data, 0o700))
	}
	args := []string{"build", "-buildvcs=false", "-o", path}
	if runtime.GOOS == "linux" && !systemtest.FastPath {
		args = append(args, "-tags=ireerun_portable")
	}
	if out, err := exec.Command("go", append(args, source)...).CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", name, err, out)
	}
	return nil
}

// The test cache knows only the files that this process looks at, and not those that the build or the command read.
func TestSourcesAreKnownToTheCache(t *testing.T) {
	for _, folder := range []string{"../cmd", "../compile", "../config", "../internal", "../sdk", "../testdata"} {
		err := filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
			if err == nil {
				_, err = os.Stat(path)
			}
			return err
		})
		if err != nil {
			t.Error(err)
		}
	}
}

func parallel(t *testing.T) {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		t.Skip("the kernels in testdata are compiled for x86-64")
	}
	t.Parallel()
}

func onEachDriver(t *testing.T, name string, test func(t *testing.T, driver string)) {
	for _, driver := range drivers {
		t.Run(name+"/"+driver, func(t *testing.T) {
			parallel(t)
			test(t, driver)
		})
	}
}

// outcome is how a command ended.
type outcome struct {
	t              *testing.T
	line           string
	stdout, stderr string
	status         int
}

// process is a command that is set up but not started.
type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr bytes.Buffer
	scratch        string
	// job lists its processes on Windows.
	job uintptr //nolint:unused
}

// prepare sets a command up with a temporary folder of its own, and with none of the user's settings.
func prepare(t *testing.T, program string, args ...string) *process {
	t.Helper()
	scratch, err := os.MkdirTemp("", "e") // Short, since a socket's path is limited.
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(func() { cancel(); os.RemoveAll(scratch) })
	if !filepath.IsAbs(program) {
		program = filepath.Join(binDir, program+exe)
	}
	p := &process{Cmd: exec.CommandContext(ctx, program, args...), t: t, scratch: scratch}
	p.Dir, p.Stdout, p.Stderr = inputs, &p.stdout, &p.stderr
	p.Env = bareEnvironment(scratch)
	return p
}

// finish runs the command to its end, and checks that it leaves no process, socket or file.
func (p *process) finish() outcome {
	p.t.Helper()
	if p.Process == nil {
		if err := p.start(); err != nil {
			p.t.Fatal(err)
		}
	}
	if err := p.Wait(); p.ProcessState == nil {
		p.t.Fatal(err)
	}
	line := strings.Join(p.Args[1:], " ")
	if left := p.family(); len(left) > 0 {
		p.t.Errorf("%s: left the processes %v", line, left)
	}
	if left, _ := os.ReadDir(p.scratch); len(left) > 0 && filepath.Dir(p.Path) == binDir { // Stock IREE leaves some.
		p.t.Errorf("%s: left the files %v", line, left)
	}
	return outcome{p.t, line, p.stdout.String(), p.stderr.String(), p.ProcessState.ExitCode()}
}

// ireerun runs the command with the words of line, and then the further arguments as they are.
func ireerun(t *testing.T, line string, more ...string) outcome {
	t.Helper()
	return prepare(t, "ireerun", append(words(line), more...)...).finish()
}

// words splits a line as a shell does, but knows only single quotes.
func words(line string) []string {
	quoted := false
	split := strings.FieldsFunc(line, func(r rune) bool {
		quoted = quoted != (r == '\'')
		return r == ' ' && !quoted
	})
	for i, word := range split {
		split[i] = strings.ReplaceAll(word, "'", "")
	}
	return split
}

// expect checks the exit status, and that each text appears in either output.
func (o outcome) expect(status int, texts ...string) outcome {
	o.t.Helper()
	if missing := o.lacks(texts); o.status != status || len(missing) > 0 {
		o.t.Errorf("%s\nexit status %d, want %d; missing %q from:\n%s%s", o.line, o.status, status, missing, o.stdout, o.stderr)
	}
	return o
}

func (o outcome) lacks(texts []string) []string {
	return slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return strings.Contains(o.stdout+o.stderr, text) })
}

// prints checks for success, and that each text is a whole line.
func (o outcome) prints(lines ...string) {
	o.t.Helper()
	var texts []string
	for _, line := range lines {
		texts = append(texts, line+"\n")
	}
	o.expect(0, texts...)
}

// header returns a `// key: value` line from the top of a module's source.
func header(t *testing.T, source, key string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(inputs, source))
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, "// "+key+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// sources returns the names, without extension, of the module sources in a folder.
func sources(t *testing.T, folder string) []string {
	t.Helper()
	names, _ := filepath.Glob(filepath.Join(inputs, folder, "*.mlir"))
	if len(names) == 0 {
		t.Fatalf("%s has no modules", folder)
	}
	for i, name := range names {
		names[i] = strings.TrimSuffix(filepath.Base(name), ".mlir")
	}
	return names
}

func writeFile(t *testing.T, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(inputs, path)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
