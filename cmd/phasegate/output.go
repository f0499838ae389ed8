package main

import (
	"errors"

	"github.com/spf13/cobra"
)

// outputFlag is -o.
type outputFlag struct{ format outputFormat }

type outputFormat string

func (f *outputFormat) String() string { return string(*f) }
func (*outputFormat) Type() string     { return "format" }
func (f *outputFormat) Set(value string) error {
	if value != "text" && value != "json" {
		return errors.New("it must be text or json")
	}
	*f = outputFormat(value)
	return nil
}

func (o *outputFlag) addOutputFlag(command *cobra.Command) {
	command.Flags().VarP(&o.format, "output", "o", "text or json")
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))
}

func (o *outputFlag) wantsJSON() bool { return o.format == "json" }
