package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/firn/firn/internal/suggest"
)

// parent returns a command that only holds others. Cobra would answer a misspelt child with
// help and exit code 0.
func parent(cmd *cobra.Command, children ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(children...)
	cmd.Args, cmd.SuggestionsMinimumDistance = cobra.ArbitraryArgs, 2
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		for _, child := range cmd.Commands() { // "firn revert" for "firn version revert"
			if nested, _, _ := child.Find(args[:1]); nested != nil && nested != child {
				return usagef("unknown command %q; did you mean %q?", args[0], nested.CommandPath())
			}
		}
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return usagef("unknown command %q; did you mean %q?", args[0], cmd.CommandPath()+" "+near[0])
		}
		return usagef("unknown command %q for %q", args[0], cmd.CommandPath())
	}
	return cmd
}

// explainFlagError reports a misspelt command in preference to its unknown flags, and suggests a spelling
// for a misspelt flag.
func explainFlagError(cmd *cobra.Command, err error) error {
	if args := cmd.Flags().Args(); cmd.HasSubCommands() && len(args) > 0 {
		return cmd.RunE(cmd, args)
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok && errors.Is(err, strconv.ErrSyntax) && invalid.GetFlag().NoOptDefVal == "" {
		return fmt.Errorf("--%s takes a whole number, not %q", invalid.GetFlag().Name, invalid.GetValue())
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			names = append(names, "--"+flag.Name)
		}
	})
	return fmt.Errorf("%w%s", err, suggest.Hint("--"+unknown.GetSpecifiedName(), names))
}

// arguments checks the positional arguments against those that the command's Use line names:
// "rollback COLLECTION VERSION", "info [TARGET]", "add PATH...".
func arguments(cmd *cobra.Command, args []string) error {
	var names []string
	for _, word := range strings.Fields(cmd.Use)[1:] {
		if strings.HasPrefix(strings.TrimLeft(word, "["), "-") {
			break
		}
		names = append(names, word)
	}
	if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
		return usagef("missing %s", strings.TrimSuffix(names[len(args)], "..."))
	}
	if len(args) > len(names) && !strings.Contains(cmd.Use, "...") {
		extra := args[len(names)]
		for _, flag := range []string{"collection", "target"} {
			if len(names) == 0 && cmd.Flag(flag) != nil {
				return usagef("unexpected argument %q; did you mean --%s %s?", extra, flag, extra)
			}
		}
		return usagef("unexpected argument %q", extra)
	}
	return nil
}

// exclusive makes a command refuse two of its flags together.
func exclusive(cmd *cobra.Command, one, other string) {
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed(one) && cmd.Flags().Changed(other) {
			return usagef("give --%s or --%s, not both", one, other)
		}
		return nil
	}
}

// refuseRepeats fails if a flag that holds one value is given two, of which the parser would keep only the last.
func refuseRepeats(cmd *cobra.Command, args []string) error {
	flags, given := pflag.NewFlagSet("", pflag.ContinueOnError), map[string]string{}
	flags.AddFlagSet(cmd.Flags())
	var repeated error
	_ = flags.ParseAll(args, func(flag *pflag.Flag, value string) error { // they have been parsed once already
		_, many := flag.Value.(pflag.SliceValue)
		if earlier, ok := given[flag.Name]; ok && earlier != value && !many && flag.NoOptDefVal == "" {
			repeated = usagef("--%s takes one value, and was given both %q and %q", flag.Name, earlier, value)
		}
		given[flag.Name] = value
		return nil
	})
	return repeated
}

// findsMigrations annotates the flags that many commands share, which help lists apart from a command's own.
const findsMigrations = "finds-migrations"

// flagUsages lists the flags that have that annotation, or those that lack it.
func flagUsages(all *pflag.FlagSet, annotated bool) string {
	var listed pflag.FlagSet
	all.VisitAll(func(flag *pflag.Flag) {
		if _, has := flag.Annotations[findsMigrations]; has == annotated {
			listed.AddFlag(flag)
		}
	})
	return strings.TrimRight(listed.FlagUsages(), "\n")
}

// usageTemplate is cobra's, with the examples last, where the eye lands.
const usageTemplate = `Usage:
  {{if .HasAvailableSubCommands}}{{.CommandPath}} COMMAND{{else}}{{.UseLine}}{{end}}
{{- $all := .Commands}}
{{- range $group := .Groups}}

{{.Title}}{{range $all}}{{if and (eq .GroupID $group.ID) .IsAvailableCommand}}
  {{rpad .Name .NamePadding}} {{.Short}}{{end}}{{end}}
{{- end}}
{{- if .HasAvailableSubCommands}}

{{if .Groups}}Other commands:{{else}}Commands:{{end}}{{range $all}}{{if and (eq .GroupID "") .IsAvailableCommand}}
  {{rpad .Name .NamePadding}} {{.Short}}{{end}}{{end}}
{{- end}}
{{- with flagUsages .LocalFlags false}}

Flags:
{{.}}
{{- end}}
{{- with flagUsages .LocalFlags true}}

Flags that find the {{if $.Flags.Lookup "migrations-dir"}}migrations and their {{end}}catalog:
{{.}}
{{- end}}
{{- if .HasAvailableInheritedFlags}}

Global flags:
{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}
{{- end}}
{{- if .HasExample}}

Examples:
{{.Example}}
{{- end}}
`
