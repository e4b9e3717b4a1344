package compile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/ireerun/ireerun/compile/internal/diagnose"
	"github.com/ireerun/ireerun/compile/internal/frontend"
	"github.com/ireerun/ireerun/compile/internal/recipe"
	"github.com/ireerun/ireerun/compile/internal/tool"
	"github.com/ireerun/ireerun/compile/internal/toolchain"
)

// build tries a job's recipes in a folder until one compiles.
type build struct {
	*job
	dir string
	// target starts as the job's, and gives way to an older one if this compiler's release lacks it.
	target recipe.Target
	// form is that of the latest import, and report or importErr is what came of it.
	form      string
	report    *frontend.Report
	importErr error
	// unknownFlags are those of ours that this compiler's release does not have.
	unknownFlags []string
}

// result is a folder with a module and its weights.
type result struct {
	folder, recipe string
	// files are those that the model refers to, as in [frontend.Report].
	files map[string]int64
	// metLimit is set if an earlier recipe ran out of time or memory.
	metLimit bool
}

// run returns, if every recipe fails, the first of the failures that say the most.
func (b *build) run(ctx context.Context) (*result, error) {
	var clearest, latest *diagnose.Problem
	var metLimit, lastResortsOnly bool
	for _, r := range b.recipes {
		if lastResortsOnly && !r.LastResort {
			continue
		}
		if latest != nil {
			b.progress(fmt.Sprintf("falling back, since %.160s", diagnose.Printable(latest.What)))
		}
		folder := filepath.Join(b.dir, "result")
		err := b.try(ctx, r, folder)
		if err == nil {
			return &result{folder: folder, recipe: r.Name, files: b.report.Files, metLimit: metLimit}, nil
		}
		var ok bool
		latest, ok = errors.AsType[*diagnose.Problem](err)
		if !ok || latest.Cause.IsFinal() {
			return nil, err
		}
		metLimit = metLimit || latest.Cause.IsLimit()
		// Other optimizations would not supply an operator, and would likely meet the limit again.
		lastResortsOnly = metLimit || lastResortsOnly || latest.Cause == diagnose.Unsupported
		if clearest == nil || latest.Cause > clearest.Cause {
			clearest = latest
		}
	}
	if b.kind == frontend.MLIR && b.Recipe == "" && clearest.Cause == diagnose.AtNode { // The user's own text fails in every way.
		clearest.Cause = diagnose.BadModel
	}
	return nil, clearest
}

func (b *build) try(ctx context.Context, r recipe.Recipe, folder string) error {
	if b.form == "" || b.kind.Forms.Differ(b.form, r.Form) {
		b.form = r.Form
		b.report, b.importErr = b.importModel(ctx)
	}
	if b.importErr != nil {
		return b.importErr
	}
	if b.report.HasOpenRow {
		r = r.Untiled()
	}
	b.progress(fmt.Sprintf("compiling %s for %s, with the recipe %s", filepath.Base(b.model), b.target.Name, r.Name))
	for {
		err := b.compile(ctx, r, folder)
		problem, ok := errors.AsType[*diagnose.Problem](err)
		if !ok || !b.adaptToCompiler(problem) {
			return err
		}
	}
}

// adaptToCompiler gives up a flag or a target of ours that the compiler lacks, and reports whether there was one.
func (b *build) adaptToCompiler(problem *diagnose.Problem) bool {
	if b.isNewUnknownFlag(problem.Flag) {
		b.unknownFlags = append(b.unknownFlags, problem.Flag)
		return true
	}
	portable, ok := b.target.Portable()
	if !ok || problem.Chip != b.target.Name {
		return false
	}
	b.progress(fmt.Sprintf("falling back to %s, since %s", portable.Name, problem.What))
	b.target = portable
	return true
}

func (b *build) isNewUnknownFlag(name string) bool {
	return name != "" && !recipe.Has(b.Flags, name) && !slices.Contains(b.unknownFlags, name)
}

func (b *build) importModel(ctx context.Context) (*frontend.Report, error) {
	folder := filepath.Join(b.dir, "import")
	if err := os.RemoveAll(folder); err != nil {
		return nil, err
	}
	if b.kind != frontend.MLIR {
		b.progress("importing " + filepath.Base(b.model))
	}
	report, err := b.kind.Import(ctx, frontend.Request{
		Model:  b.model,
		Folder: folder,
		Form:   b.form,
		Shapes: b.Shapes,
		Python: b.tools.Python,
		Tool:   b.command(),
	})
	if failure, ok := errors.AsType[*tool.Failure](err); ok {
		return nil, diagnose.Importer(failure, b.limits)
	}
	switch {
	case err != nil:
		return nil, err
	case report.Crashed:
		return nil, diagnose.Importer(&tool.Failure{Output: report.Error}, b.limits)
	case report.Error != "":
		return nil, &diagnose.Problem{Cause: diagnose.BadModel, What: report.Error}
	}
	return report, nil
}

func (b *build) command(args ...string) tool.Command {
	// NumPy's threads would each reserve memory that they never use.
	env := append([]string{"OPENBLAS_NUM_THREADS=1"}, b.tools.Env()...)
	env = append(env, toolchain.LinkerEnv(b.dir)...) // An interrupted run cannot leave temporary files there for good.
	return tool.Command{Args: args, Env: env, Limits: b.limits, Log: b.Log}
}

func (b *build) compile(ctx context.Context, r recipe.Recipe, folder string) error {
	if err := errors.Join(os.RemoveAll(folder), os.Mkdir(folder, 0o777)); err != nil {
		return err
	}
	flags := withExport(recipe.Command(b.target, r, b.Flags), b.report.Input, folder)
	flags = slices.DeleteFunc(flags, func(flag string) bool { return slices.Contains(b.unknownFlags, recipe.Name(flag)) })
	compiler := b.tools.Compiler
	if recipe.Has(flags, "iree-rocm-target") || recipe.Has(flags, "iree-hip-target") {
		compiler = b.tools.CompilerForAMD()
	}
	files := []string{compiler, b.report.Input, "-o", filepath.Join(folder, moduleName)}
	_, err := b.command(append(files, flags...)...).Run(ctx)
	if failure, ok := errors.AsType[*tool.Failure](err); ok {
		if problem := diagnose.Target(failure.Output, flags); problem != nil {
			return problem
		}
		if err := toolchain.CheckLinkerFolder(b.dir); err != nil && diagnose.IsOfLinker(failure) {
			return err
		}
		return diagnose.Compiler(failure, b.limits, b.report.Operators)
	}
	if err != nil {
		return err
	}
	return bindWeights(folder)
}
