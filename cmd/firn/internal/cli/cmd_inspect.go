package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firn/firn/change"
	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/migrate"
)

func newInspectCommand(a *app) *cobra.Command {
	var all, force bool
	var dir string
	cmd := &cobra.Command{
		Use:     "inspect [TABLE]",
		GroupID: groupSchema,
		Short:   "List tables, or write their contracts",
		Long: `Print a table's columns, identifier fields, partitioning, sort order and properties as a
contract, which is a YAML description of the table. After you edit a contract,
'firn revision --autogenerate' writes the migration that makes the table match it.

Without a TABLE, list the tables of the namespace. With --all, write all their contracts to a folder.`,
		Example: "  firn inspect\n  firn inspect orders\n  firn inspect --all -o contracts/",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case all && len(args) > 0:
				return usagef("give a table or --all, not both")
			case dir != "" && !all && len(args) == 0:
				return usagef("-o needs a table or --all")
			case force && dir == "" && !all:
				return usagef("--force goes only with -o or --all")
			}
			ctx := cmd.Context()
			runner, err := a.soleRunner(ctx, false, true)
			if err != nil {
				return err
			}
			if all {
				if dir = cmp.Or(dir, a.workspace.Contracts); dir == "" {
					return usagef("--all writes a file for each table; name their folder with -o")
				}
			}
			tables := args
			if len(args) == 0 {
				if tables, err = runner.Tables(ctx); err != nil {
					return err
				}
			}
			switch {
			case dir != "":
				return a.writeContracts(ctx, runner, tables, dir, force)
			case len(args) == 0:
				return a.show(object{"namespace": runner.Namespace(), "tables": orEmpty(tables)}, func(out *render.Printer) {
					if len(tables) == 0 {
						out.Printf("No tables in %s.\n", runner.Namespace())
					}
					for _, name := range tables {
						out.Printf("%s\n", name)
					}
				})
			}
			contracts, err := runner.Inspect(ctx, args[0])
			if err != nil {
				return err
			}
			text, err := contracts[0].YAML()
			if err != nil {
				return err
			}
			return a.show(contracts[0], func(out *render.Printer) { out.Lines(strings.TrimSuffix(string(text), "\n")) })
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "write a contract for every table of the namespace")
	cmd.Flags().StringVarP(&dir, "output", "o", "", "write TABLE.yaml into this `folder` (default with --all: contracts_dir in the config)")
	cmd.Flags().BoolVarP(&force, "force", "f", false, "overwrite contract files that differ from the tables")
	return a.migrationFlags(cmd)
}

// writeContracts writes a contract file for each table. Without force it writes nothing if one exists already, because that
// file may hold edits that have not been migrated.
func (a *app) writeContracts(ctx context.Context, runner *migrate.Runner, tables []string, dir string, force bool) error {
	contracts, err := runner.Inspect(ctx, tables...)
	if err != nil {
		return err
	}
	existing, err := change.ContractFiles(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	texts, folded := map[string][]byte{}, map[string]string{}
	for i, name := range tables {
		if strings.ContainsAny(name, `/\`) || strings.HasPrefix(name, ".") {
			return fmt.Errorf("table %q cannot give its name to a file; write the other contracts one at a time", name)
		}
		if other, ok := folded[strings.ToLower(name)]; ok {
			return fmt.Errorf("tables %s and %s would share a file on some systems; write their contracts one at a time", other, name)
		}
		folded[strings.ToLower(name)] = name
		path, encode := cmp.Or(existing[name], filepath.Join(dir, name+".yaml")), contracts[i].YAML
		if strings.EqualFold(filepath.Ext(path), ".json") {
			encode = contracts[i].MarshalJSON
		}
		text, err := encode()
		if err != nil {
			return err
		}
		switch old, err := os.ReadFile(path); {
		case err == nil && bytes.Equal(old, text):
		case err == nil && !force:
			return fmt.Errorf("%s is there, and says something else; pass --force to replace it with the live table's", path)
		default:
			texts[path] = text
		}
	}
	if err := disk.MkdirAll(dir); err != nil {
		return err
	}
	written := slices.Sorted(maps.Keys(texts))
	for _, path := range written {
		if err := disk.WriteFile(path, texts[path]); err != nil {
			return err
		}
	}
	return a.show(object{"namespace": runner.Namespace(), "tables": orEmpty(tables), "written": orEmpty(written)}, func(out *render.Printer) {
		out.Printf("Inspected %s in %s. Wrote %s in %s.\n", render.Count(len(tables), "table"), runner.Namespace(), render.Count(len(written), "contract"), shortPath(dir))
	})
}
