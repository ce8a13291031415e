package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const portolanPage = "docs/from-portolan.md"

// unsupportedCommands returns hidden stubs for the commands of Portolan and iceberg-ops that Firn lacks. Each fails with a
// link to the page that says what to do instead.
func unsupportedCommands() (commands []*cobra.Command) {
	lack := func(tool, page string, names ...string) {
		for _, name := range names {
			commands = append(commands, &cobra.Command{
				Use: name, Hidden: true, DisableFlagParsing: true,
				RunE: func(*cobra.Command, []string) error {
					return fmt.Errorf("%q is a command of %s's that Firn does not have; %s says what to use instead", name, tool, page)
				},
			})
		}
	}
	lack("Portolan", portolanPage, "add-external", "clean", "extract", "logo", "metadata", "partition", "readme", "scan", "skills", "stac-geoparquet", "sync")
	lack("iceberg-ops", "docs/from-iceberg-ops.md", "migrate-data", "run-policies")
	return commands
}

// ignoreFlags accepts flags of Portolan's that ask for what Firn does anyway. A name that takes a
// value ends in "=", and may have a shorthand after a comma: "workers,w=".
func ignoreFlags(flags *pflag.FlagSet, names ...string) { portolanFlags(flags, nil, names) }

// portolanAnnotation is the annotation of those flags.
const portolanAnnotation = "portolan"

// noteIgnoredFlags says which of Portolan's flags were given, so that nobody counts on them.
func (a *app) noteIgnoredFlags(cmd *cobra.Command) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if _, ok := flag.Annotations[portolanAnnotation]; ok {
			a.warn(fmt.Sprintf("--%s is Portolan's, and changes nothing in Firn", flag.Name))
		}
	})
}

// refuseFlags registers Portolan's flags for features that Firn lacks, so that using one gives a helpful error.
func refuseFlags(flags *pflag.FlagSet, names ...string) {
	portolanFlags(flags, fmt.Errorf("this flag is Portolan's, and Firn does not have it; see %s", portolanPage), names)
}

func portolanFlags(flags *pflag.FlagSet, answer error, names []string) {
	for _, name := range names {
		name, takesValue := strings.CutSuffix(name, "=")
		name, shorthand, _ := strings.Cut(name, ",")
		define := flags.BoolFuncP
		if takesValue {
			define = flags.FuncP
		}
		define(name, shorthand, "", func(string) error { return answer })
		flag := flags.Lookup(name)
		flag.Hidden, flag.Annotations = true, map[string][]string{portolanAnnotation: nil}
	}
}
