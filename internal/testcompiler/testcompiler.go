// Package testcompiler stands in for the stock compiler and its Python, so that tests of compiling need only Go.
//
// A model for it is a shell script that defines the function compile, and may define import. compile runs with $flags,
// $out, and $weights if any are asked for. import runs with $folder, $form and $model, and may replace $folder/report.json.
package testcompiler

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const compilerScript = `#!/bin/sh
here=${0%/*}
[ "$1" = --version ] && exec cat "$here/version"
model=$1 out=$3
shift 3
flags=" $* "
echo "$*" >>"$here/runs"
for flag; do
  case $flag in --iree-parameter-export=model=*) weights=${flag#*=model=} ;; esac
done
has() { case $flags in *"$1"*) true ;; *) false ;; esac; }
fail() { printf '%s\n' "$@" >&2; exit 1; }
. "$model"
compile
`

const pythonScript = `#!/bin/sh
[ "$1" = -c ] && exec echo "1.0 $0"
model=$3 folder=$4 form=${5#--form=}
cp "$model" "$folder/model.mlirbc"
echo '{"operators": {"/layer.0/é": "Frob"}}' >"$folder/report.json"
import() { :; }
. "$model"
import
`

// Compiler is a folder with the two programs.
type Compiler struct {
	Dir string
	t   testing.TB
}

// New writes the programs into a temporary folder.
func New(t testing.TB) *Compiler {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the stand-in compiler is a script for Linux")
	}
	c := &Compiler{Dir: t.TempDir(), t: t}
	c.Write("python3", pythonScript)
	c.SetVersion("1")
	return c
}

// Write puts a program into the folder. A child writes it: if this process did, another test's fork could inherit the open
// file, and it could not be run until that one had closed it.
func (c *Compiler) Write(name, script string) {
	c.t.Helper()
	command := exec.Command("/bin/sh", "-c", `cat >"$0.new" && chmod +x "$0.new" && mv "$0.new" "$0"`, filepath.Join(c.Dir, name))
	command.Stdin = strings.NewReader(script)
	if output, err := command.CombinedOutput(); err != nil {
		c.t.Fatalf("%v: %s", err, output)
	}
}

// SetVersion replaces the compiler, as an upgrade would.
func (c *Compiler) SetVersion(version string) {
	c.Write("version", version)
	c.Write("iree-compile", compilerScript)
}

// Path is a value for PATH on which the compiler comes first.
func (c *Compiler) Path() string { return c.Dir + ":/usr/bin:/bin" }

// Runs returns the flags of each compilation so far.
func (c *Compiler) Runs() []string {
	text, _ := os.ReadFile(filepath.Join(c.Dir, "runs"))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// Model writes a model into a temporary folder, and returns its path.
func (c *Compiler) Model(name, script string) string {
	c.t.Helper()
	path := filepath.Join(c.t.TempDir(), name)
	if err := os.WriteFile(path, []byte(script+"\n"), 0o600); err != nil {
		c.t.Fatal(err)
	}
	return path
}

// Emit returns a command that writes a module, which is a path from the test's folder, as the result.
func Emit(module string) string {
	path, _ := filepath.Abs(module)
	return fmt.Sprintf(`cp '%s' "$out"`, path)
}
