package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ireerun/ireerun/compile"
	"github.com/ireerun/ireerun/internal/filename"
	"github.com/ireerun/ireerun/internal/spell"
)

// toleratesUnknownFlags marks a command whose stock tool passes over flags that it does not know.
const toleratesUnknownFlags = "tolerates-unknown-flags"

// underscores lets --flag-name stand for --flag_name.
func underscores(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	return pflag.NormalizedName(strings.ReplaceAll(name, "-", "_"))
}

// prepareArgs turns a command line as the stock tools take it into one that cobra takes.
func (a *app) prepareArgs(root *cobra.Command, args []string) ([]string, error) {
	if len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd) {
		return append(args[:1:1], withCommand(root, args[1:])...), nil
	}
	args = withCommand(root, args)
	command, _, err := root.Find(args)
	if err != nil {
		return args, nil //nolint:nilerr // Cobra reports an unknown command, with suggestions.
	}
	if command.Flag("flagfile") == nil {
		return wrapCompilerFlags(command, args), nil
	}
	command.InitDefaultHelpFlag()
	command.InitDefaultVersionFlag()
	e := expander{command: command, bytesLeft: maxFlagFileBytes}
	for i := 0; i < len(args); i++ {
		name, value, hasValue := splitFlag(args[i])
		if args[i] == "--" {
			return append(e.args, args[i:]...), nil
		}
		if name == "" {
			e.args = append(e.args, args[i])
			continue
		}
		flag := command.Flag(name)
		if flag == nil && command.Annotations[toleratesUnknownFlags] != "" && !isForCompiler(command, name) {
			a.notice(unknownFlag(command, name) + "; it is ignored, as the stock tool ignores it")
			continue
		}
		if flag != nil && flag.NoOptDefVal == "" && !hasValue {
			i++
			if i == len(args) || strings.HasPrefix(args[i], "--") {
				return nil, invalid("--%s needs a value", name)
			}
			value = args[i]
		}
		if err := e.add(name, value); err != nil {
			return nil, err
		}
	}
	return e.args, nil
}

// withCommand puts "run" before a command line that has only flags, a module or a model.
func withCommand(root *cobra.Command, args []string) []string {
	for i := 0; i < len(args); i++ {
		name, _, hasValue := splitFlag(args[i])
		if flag := root.PersistentFlags().Lookup(name); flag != nil {
			if flag.NoOptDefVal == "" && !hasValue {
				i++
			}
			continue
		}
		isRunFlag := name != "" && name != "help" && name != "version"
		if isRunFlag || filename.Ext(args[i]) == ".vmfb" || compile.IsModel(args[i]) {
			return append([]string{"run"}, args...)
		}
		break
	}
	return args
}

// splitFlag takes --name=value apart. The name is empty for any other word.
func splitFlag(arg string) (name, value string, hasValue bool) {
	rest, isFlag := strings.CutPrefix(strings.TrimSpace(arg), "--")
	if !isFlag {
		return "", "", false
	}
	name, value, hasValue = strings.Cut(rest, "=")
	return strings.TrimSpace(name), value, hasValue
}

// flagNames returns those that a user may have meant.
func flagNames(command *cobra.Command) []string {
	var names []string
	for _, flags := range []*pflag.FlagSet{command.LocalFlags(), command.InheritedFlags()} {
		flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == compilerFlag })
}

func unknownFlag(command *cobra.Command, name string) string {
	text := fmt.Sprintf("unknown flag --%.60s", name)
	for _, other := range command.Root().Commands() {
		if other.Flag(name) != nil && !other.Flag(name).Hidden {
			return fmt.Sprintf("%s (it belongs to %s)", text, other.CommandPath())
		}
	}
	if nearest := spell.Nearest(name, flagNames(command)); nearest != "" {
		return fmt.Sprintf("%s (did you mean --%s?)", text, nearest)
	}
	return fmt.Sprintf("%s (see %s --help)", text, command.CommandPath())
}

func explainFlagError(command *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		return invalid("%s", unknownFlag(command, unknown.GetSpecifiedName()))
	}
	return invalid("%w", err)
}
