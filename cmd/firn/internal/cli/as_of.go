package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/firn/firn/collection"
)

// moment is the value of --as-of. It is the last instant of the given day, minute or second, so that a time which Firn
// printed finds the version made then. The default zone is UTC.
type moment struct{ time.Time }

func (m *moment) String() string { return "" }
func (m *moment) Type() string   { return "date" }

func (m *moment) Set(text string) error {
	text = strings.Replace(strings.TrimSuffix(strings.TrimSpace(text), " UTC"), " ", "T", 1)
	for clock, unit := range map[string]time.Duration{"": 24 * time.Hour, "T15:04": time.Minute, "T15:04:05": time.Second} {
		for _, zone := range []string{"", "Z07:00"} {
			if start, err := time.Parse(time.DateOnly+clock+zone, text); err == nil {
				if m.Time = start; !strings.Contains(text, ".") {
					m.Time = start.Add(unit - time.Nanosecond)
				}
				return nil
			}
		}
	}
	return errors.New(`give a date such as 2026-03-31, or a time such as "2026-03-31 14:30" or 2026-03-31T14:30:00+02:00`)
}

// versionAt returns the number of the version, or the id of the table's snapshot, that was current at a moment.
func (a *app) versionAt(ctx context.Context, idOrPath string, when moment) (string, error) {
	if tbl, err := a.table(ctx, idOrPath); err != nil {
		return "", err
	} else if tbl != nil {
		view, err := collection.OpenTable(ctx, tbl, "", when.Time)
		if err != nil {
			return "", err
		}
		return view.Version.Number, nil
	}
	p, id, err := a.collection(idOrPath)
	if err != nil {
		return "", err
	}
	version, err := p.VersionAt(ctx, id, when.Time)
	return version.Number, err
}

// asOfFlag lets --as-of stand for the --version of a command whose first argument is a collection.
func (a *app) asOfFlag(cmd *cobra.Command, version *string) {
	var when moment
	cmd.Flags().Var(&when, "as-of", "take the version that was current at this `date` or time, in UTC")
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		switch {
		case !cmd.Flags().Changed("as-of"):
		case *version != "":
			return usagef("give --version or --as-of, not both")
		case len(args) == 0:
			return usagef("--as-of needs a COLLECTION")
		default:
			if *version, err = a.versionAt(cmd.Context(), args[0], when); err != nil {
				return err
			}
		}
		return run(cmd, args)
	}
}
