package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ireerun/ireerun/internal/spell"
)

// choice is the value of a flag that takes one of a few words.
type choice struct {
	value   *string
	choices []string
}

func choiceVar(command *cobra.Command, value *string, name, initial, usage string, choices ...string) {
	*value = initial
	command.Flags().Var(choice{value, choices}, name, usage+" ("+strings.Join(choices, ", ")+")")
	completeWith(command, name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return "word" }

func (c choice) Set(text string) error {
	if !slices.Contains(c.choices, text) {
		return errors.New(spell.Hint(text, c.choices))
	}
	*c.value = text
	return nil
}

func completeWith(command *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := command.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err) // The flag's name is misspelt in this package.
	}
}
