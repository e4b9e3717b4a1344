// Package toolchain finds the stock IREE compiler, with a Python that can import models, and installs one on request.
package toolchain

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ireerun/ireerun/compile/internal/cache"
	"github.com/ireerun/ireerun/compile/internal/tool"
	"github.com/ireerun/ireerun/internal/status"
)

const (
	compilerName = "iree-compile"
	probeTime    = time.Minute
)

//go:embed probe.py
var probeScript string

// Toolchain is a compiler that works.
type Toolchain struct {
	Compiler string
	// Version is all that the compiler says of its build.
	Version string
	// Python can import the modules that were asked for. It is empty if there were none.
	Python string
	// ModuleVersions has the release of each.
	ModuleVersions string
	// Files has the identity of the compiler and of each module. While none changes, the rest holds.
	Files map[string]string
}

// Find returns the compiler on PATH, the installed one, or the one beside this program: the first that has a Python with the modules.
func Find(ctx context.Context, facts cache.Cache, modules []string) (*Toolchain, error) {
	var problems []string
	for _, compiler := range candidates() {
		found, err := examine(ctx, facts, compiler, modules)
		if err == nil {
			return found, nil
		}
		if ctx.Err() != nil {
			return nil, status.FromContext(ctx)
		}
		problems = append(problems, err.Error())
	}
	if len(problems) == 0 {
		problems = []string{"there is no " + compilerName + " on PATH, and none is installed"}
	}
	command := "ireerun compile --install"
	if slices.Contains(modules, "torch") {
		command += "=pytorch"
	}
	return nil, status.Errorf(status.FailedPrecondition, "%s\n  to download IREE %s into your cache, run: %s",
		strings.Join(problems, "; "), Release(), command)
}

func candidates() []string {
	var compilers []string
	if path, err := exec.LookPath(compilerName + programSuffix); err == nil {
		compilers = append(compilers, path)
	}
	if dir, err := installDir(); err == nil && isInstalled(dir, base) {
		compilers = append(compilers, programIn(dir, compilerName))
	}
	// pip puts the command and the compiler in one folder, which is not on PATH until its environment is activated.
	if program, err := os.Executable(); err == nil {
		beside := filepath.Join(filepath.Dir(program), compilerName+programSuffix)
		if exists(beside) && !slices.Contains(compilers, beside) {
			compilers = append(compilers, beside)
		}
	}
	return slices.Compact(compilers)
}

// examine asks the tools only if it has not before, since that takes longer than loading most models.
func examine(ctx context.Context, facts cache.Cache, compiler string, modules []string) (*Toolchain, error) {
	key := cache.Key(append([]string{"toolchain", compiler}, modules...)...)
	if known := new(Toolchain); facts.Recall(key, known) && known.isUnchanged() {
		return known, nil
	}
	t := &Toolchain{Compiler: compiler, Files: map[string]string{compiler: cache.Identity(compiler)}}
	var err error
	t.Version, err = probe(ctx, compiler, "--version")
	if err != nil {
		return nil, fmt.Errorf("%s does not run: %w", compiler, err)
	}
	if len(modules) > 0 {
		if err := t.findPython(ctx, modules); err != nil {
			return nil, fmt.Errorf("%s cannot import this model, since %w", compiler, err)
		}
	}
	facts.Remember(key, t)
	return t, nil
}

func (t *Toolchain) isUnchanged() bool {
	for path, identity := range t.Files {
		if cache.Identity(path) != identity {
			return false
		}
	}
	return len(t.Files) > 0
}

// realCompiler returns the compiler's path without links. Go cannot follow one of Windows' junctions, which are then left in.
func (t *Toolchain) realCompiler() string {
	if resolved, err := filepath.EvalSymlinks(t.Compiler); err == nil {
		return resolved
	}
	return t.Compiler
}

// findPython takes the one beside the compiler, as in a virtual environment, and otherwise the one on PATH.
func (t *Toolchain) findPython(ctx context.Context, modules []string) error {
	var err error
	t.Python, err = pythonBeside(t.realCompiler())
	if err != nil {
		t.Python, err = systemPython(ctx)
	}
	if err != nil {
		return fmt.Errorf("there is no %s beside it, and %w", pythonName, err)
	}
	output, err := probe(ctx, append([]string{t.Python, "-c", probeScript}, modules...)...)
	if failure, ok := errors.AsType[*tool.Failure](err); ok && failure.Output != "" {
		return fmt.Errorf("%s says: %s", t.Python, tool.LastLine(failure.Output))
	}
	if err != nil {
		return err
	}
	t.Files[t.Python] = cache.Identity(t.Python)
	for line := range strings.Lines(output) {
		version, path, _ := strings.Cut(strings.TrimSpace(line), " ")
		t.ModuleVersions += version + " "
		t.Files[path] = cache.Identity(path)
	}
	return nil
}

func probe(ctx context.Context, args ...string) (string, error) {
	return tool.Command{Args: args, Limits: tool.Limits{Time: probeTime}}.Run(ctx)
}
