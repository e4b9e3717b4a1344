package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/tune"
	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/hostvalue"
	"github.com/ireerun/ireerun/internal/status"
)

// lastResort is no reference for the others' results, since the compiler misreads some operators of old opsets.
const lastResort = "original"

// tuner compiles a model with every recipe, and has package tune choose among the modules.
type tuner struct {
	app                *app
	model              string
	options            compile.Options
	config             core.Config
	inputs, parameters []string
	steps              *steps
	// shown has the types of the arguments.
	shown string
}

// run prints the table, and returns the best recipe.
func (t *tuner) run(ctx context.Context) (string, error) {
	recipes, err := compile.Recipes(ctx, t.model, t.options)
	if err != nil {
		return "", err
	}
	var trials []*tune.Trial
	for _, recipe := range recipes {
		if recipe == lastResort && slices.ContainsFunc(trials, func(t *tune.Trial) bool { return t.Err == nil }) {
			continue
		}
		t.options.Recipe = recipe
		trial := &tune.Trial{Name: recipe}
		trials = append(trials, trial)
		compiled, err := compile.Open(ctx, t.model, t.options)
		if ctx.Err() != nil || len(trials) == 1 && isSameForAllRecipes(status.Of(err)) {
			return "", err
		}
		trial.Err = err
		if err != nil {
			continue
		}
		defer compiled.Close()
		var closeTrial func()
		closeTrial, err = t.prepare(ctx, trial, compiled.Path())
		if err != nil {
			return "", err
		}
		defer closeTrial()
	}
	if t.shown != "" {
		t.steps.begin("timing the recipes on " + t.shown)
	}
	best, err := tune.Choose(ctx, trials)
	t.steps.end()
	if ctx.Err() != nil {
		return "", status.FromContext(ctx)
	}
	t.print(trials, best)
	if err != nil {
		return "", err
	}
	return best.Name, nil
}

func isSameForAllRecipes(code status.Code) bool {
	return code == status.InvalidArgument || code == status.NotFound || code == status.FailedPrecondition
}

// prepare loads a module on processes of its own, so that its crash spoils no other's tensors.
// It fails only for what is wrong with every module: the device, or the inputs.
func (t *tuner) prepare(ctx context.Context, trial *tune.Trial, path string) (closeTrial func(), err error) {
	for i := range t.config.Devices {
		t.config.Devices[i].InProcess = false
	}
	runtime, err := core.Open(ctx, t.config)
	if err != nil {
		return nil, err
	}
	closeTrial = func() { runtime.Close() }
	module, err := runtime.Load(ctx, path, parameterOptions(t.parameters, core.WithParameters)...)
	if status.Of(err) == status.Incompatible {
		closeTrial()
		return nil, fmt.Errorf("%w\n  --tune runs the module, so it needs a device of the kind that it is compiled for", err)
	}
	if err != nil {
		trial.Err = err
		return closeTrial, nil
	}
	function, args, err := t.arguments(ctx, module)
	if err != nil {
		closeTrial()
		return nil, err
	}
	trial.Call = func(ctx context.Context) error {
		results, err := function.Call(ctx, args...)
		results.Close()
		return err
	}
	trial.Results = func(ctx context.Context) ([]hostvalue.Value, error) {
		results, err := function.Call(ctx, args...)
		if err != nil {
			return nil, err
		}
		defer results.Close()
		return download(ctx, results)
	}
	return closeTrial, nil
}

func (t *tuner) arguments(ctx context.Context, module *core.Module) (*core.Function, []any, error) {
	function, err := module.Function("main")
	if err != nil {
		function, err = chooseFunction(module, "")
	}
	if err != nil {
		return nil, nil, invalid("--tune needs a module with a function main, or with only one")
	}
	var args []any
	if len(t.inputs) > 0 {
		args, err = t.app.readArguments(ctx, module, function, t.inputs)
	} else {
		args, err = tune.MakeArguments(ctx, module.Device(), function)
	}
	t.shown = fmt.Sprint(args)
	return function, args, err
}

func (t *tuner) print(trials []*tune.Trial, best *tune.Trial) {
	table := tabwriter.NewWriter(t.app.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RECIPE\tCALL\tRATIO\tRESULT")
	for _, trial := range trials {
		if trial.Err != nil {
			line, _, _ := strings.Cut(trial.Err.Error(), "\n")
			line = strings.TrimPrefix(line, "cannot compile "+t.model+": ")
			fmt.Fprintf(table, "%s\t\t\t%.120s\n", trial.Name, printable(line))
			continue
		}
		verdict := "same results"
		if trial == best {
			verdict = "kept"
		}
		ratio := float64(trial.Time) / float64(best.Time)
		fmt.Fprintf(table, "%s\t%v\t%.2f\t%s\n", trial.Name, threeDigits(trial.Time), ratio, verdict)
	}
	table.Flush()
}

func threeDigits(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}
