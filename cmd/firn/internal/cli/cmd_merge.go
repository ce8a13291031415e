package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/cmd/firn/internal/render/diffpage"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/rows/merge"
	"github.com/firn/firn/project"
)

// someConflicts is how many of an asset's conflicts a command that stops at them prints.
const someConflicts = 20

func wholeRowsFlag(flags *pflag.FlagSet, wholeRows *bool) {
	flags.BoolVar(wholeRows, "whole-rows", false, "in a merge, treat different edits of one row as a conflict, even in different columns")
}

func newConflictsCommand(a *app) *cobra.Command {
	var out output
	var asset string
	cmd := &cobra.Command{
		Use:   "conflicts",
		Short: "Show the conflicts that stopped a merge",
		Long: `Show what is left of the conflicts that stopped a merge, as the files and the collection are now.
Base is what both sides started from. Ours is your side: your file, your project's version in a pull,
or the revert. Theirs is the side that it is merged with.

-o writes each side's whole row for each conflict; an .html file is a map that works offline.`,
		GroupID: groupData,
		Example: `  firn conflicts
  firn conflicts -o conflicts.html
  firn conflicts -o conflicts.gpkg`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			extra := formatTable
			if strings.HasSuffix(strings.ToLower("."+cmp.Or(out.format, out.path)), "."+string(formatHTML)) {
				extra = formatHTML
			}
			if err := out.resolve(a, extra); err != nil {
				return err
			}
			p, err := a.project()
			if err != nil {
				return err
			}
			toFile := out.Format != "" && out.Format != formatTable
			all, err := p.Conflicts(cmd.Context(), toFile)
			if errors.Is(err, project.ErrNoMerge) && !toFile {
				return a.show(object{"conflicts": conflictsData(nil)}, func(out *render.Printer) { out.Printf("There are no conflicts.\n") })
			} else if err != nil {
				return err
			}
			if all, err = project.PickAsset(all, asset); err != nil {
				return err
			}
			if toFile && slices.ContainsFunc(all, (*project.Conflicts).HasRows) {
				all = slices.DeleteFunc(all, func(c *project.Conflicts) bool { return !c.HasRows() })
			} else if toFile && len(all) > 0 {
				return usagef("%s conflicts as a whole file, so there are no rows to write", all[0].Asset)
			}
			if toFile && len(all) > 1 {
				return usagef("both %s and %s have conflicts; say which to write with --asset", all[0].Asset, all[1].Asset)
			} else if toFile && len(all) == 1 {
				err := out.write(cmd.Context(), a, "", func(w io.Writer) error {
					if out.Format == formatHTML {
						return diffpage.WriteConflicts(cmd.Context(), w, all[0], theirSide(all[0]))
					}
					return all[0].Merged.WriteConflicts(cmd.Context(), w, out.WriteOptions)
				})
				if err != nil || out.toStdout() {
					return err
				}
			}
			return a.show(object{"conflicts": conflictsData(all)}, func(printer *render.Printer) {
				switch {
				case len(all) == 0:
					printer.Printf("No conflicts are left; 'firn resolve' finishes the command that met them.\n")
				case toFile:
					printer.Printf("Wrote the rows of %s to %s.\n", render.Count(len(all[0].List), "conflict"), out.path)
				default:
					a.printConflicts(all, 0)
				}
			})
		},
	}
	out.addFlags(cmd.Flags(), formatNames(formatTable)+", html")
	cmd.Flags().StringVar(&asset, "asset", "", "show only those of the asset with this `name`")
	return cmd
}

func newResolveCommand(a *app) *cobra.Command {
	var opts project.ResolveOptions
	var abort bool
	cmd := &cobra.Command{
		Use:   "resolve [KEY...]",
		Short: "Resolve the conflicts that stopped a merge, and finish it",
		Long: `Resolve all the conflicts that stopped a merge, or those with the given keys.
Once none is left, the command that met them is finished. Until then the choices are kept, and it exits 1.

--ours and --theirs decide only the cells in dispute; other edits of the row still combine.
A choice holds for as long as both sides' values in those cells stay the same.`,
		GroupID: groupData,
		Example: `  firn resolve --theirs 17 23
  firn resolve --ours
  firn resolve --from conflicts.gpkg
  firn resolve --abort`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, keys []string) error {
			chosen := slices.DeleteFunc([]bool{opts.Ours, opts.Theirs, opts.From != "", abort}, func(given bool) bool { return !given })
			if len(chosen) > 1 {
				return usagef("give only one of --ours, --theirs, --from and --abort")
			}
			if opts.Keys = keys; (len(keys) > 0 || opts.Asset != "") && (len(chosen) == 0 || abort) {
				return usagef("say what to take for those conflicts: --ours, --theirs or --from FILE")
			}
			p, err := a.project()
			if err != nil {
				return err
			}
			if abort {
				if err := p.Abort(); err != nil {
					return err
				}
				return a.show(object{"aborted": true}, func(out *render.Printer) { out.Printf("Gave up the merge. Your files keep their edits.\n") })
			}
			switch r, err := p.Resolve(cmd.Context(), opts); {
			case r == nil:
				return err
			case r.Pulled != nil:
				return a.showTransfer(r.Pulled, err, pulling, false, object{})
			case r.Restored != nil:
				return a.showRestored(r.Collection, r.Restored, false, err)
			case r.Merged != nil:
				return a.showMerged(r.Merged, false, err)
			case r.Reverted != nil:
				return a.showReverted(r.Reverted, false, err)
			default:
				return a.showAdded(r.Added, false, err)
			}
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&opts.Ours, "ours", false, "take your side")
	flags.BoolVar(&opts.Theirs, "theirs", false, "take the other side")
	flags.StringVar(&opts.From, "from", "", "take the rows of this `file`, which has one for each conflict that it resolves")
	flags.StringVar(&opts.Asset, "asset", "", "resolve only those of the asset with this `name`")
	flags.BoolVar(&abort, "abort", false, "forget the command that stopped, and the choices")
	return cmd
}

func newVersionRevertCommand(a *app) *cobra.Command {
	var opts project.RevertOptions
	cmd := &cobra.Command{
		Use:   "revert COLLECTION VERSION",
		Short: "Undo one version's changes, and keep the later ones",
		Long: `Make a new version that undoes the changes of one version, and keeps those of the later ones.
Where a later version changed the same cells, nothing is committed, and 'firn resolve' finishes it.

The working files stay as they are; 'firn restore' brings them up to date.`,
		Example: "  firn version revert parcels 1.3.0\n  firn version revert parcels 1.3.0 --dry-run",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			p, id, err := a.collection(args[0])
			if err != nil {
				return err
			}
			outcome, err := p.Revert(cmd.Context(), id, args[1], opts)
			return a.showReverted(outcome, opts.DryRun, err)
		},
	}
	cmd.Flags().StringVarP(&opts.Message, "message", "m", "", "say why")
	cmd.Flags().BoolVarP(&opts.DryRun, "dry-run", "n", false, "read and check everything, and write nothing")
	cmd.Flags().BoolVar(&opts.OutsideCommits, "outside-commits", false, "also undo what other engines committed since the version before it")
	wholeRowsFlag(cmd.Flags(), &opts.WholeRows)
	return cmd
}

// showReverted shows what a revert did, and returns its error.
func (a *app) showReverted(o *project.Outcome, dryRun bool, err error) error {
	if o == nil {
		return a.stoppedBy(err)
	}
	return errors.Join(err, a.show(object{"versions": a.versionsMade([]project.Outcome{*o}), "dry_run": dryRun}, func(out *render.Printer) {
		if a.printOutcome(*o, dryRun); o.Created && !dryRun {
			out.Printf("  'firn restore %s' brings the working files up to date.\n", o.Collection)
		}
	}))
}

// stoppedBy lists the conflicts in a command's error, if it has any, and returns it.
func (a *app) stoppedBy(err error) error {
	if all := project.ConflictsIn(err); len(all) > 0 {
		return errors.Join(err, a.show(object{"conflicts": conflictsData(all)}, func(*render.Printer) { a.printConflicts(all, someConflicts) }))
	}
	return err
}

func numbersOf(versions []collection.Version) []object {
	data := []object{}
	for _, v := range versions {
		data = append(data, object{"version": v.Number, "author": orNull(v.Author), "message": orNull(v.Message)})
	}
	return data
}

func conflictsData(all []*project.Conflicts) []object {
	data := []object{}
	for _, c := range all {
		data = append(data, object{"asset": c.Asset, "theirs": numbersOf(c.Theirs), "conflicts": c.List})
	}
	return data
}

func mergesData(merges []project.Merge) []object {
	data := []object{}
	for _, m := range merges {
		data = append(data, object{"path": m.Path, "kept": numbersOf(m.Versions), "renumbered": m.Renumbered})
	}
	return data
}

// versionsWithAuthors returns a text such as "1.1.0 by Ana, 1.2.0 by Ben".
func versionsWithAuthors(versions []collection.Version) string {
	var names []string
	for _, v := range versions {
		author, _, _ := strings.Cut(v.Author, " <")
		names = append(names, strings.TrimSuffix(v.Number+" by "+author, " by "))
	}
	return render.Some(names, 4)
}

func (a *app) printMerges(merges []project.Merge) {
	for _, m := range merges {
		if len(m.Versions) == 0 { // they are another engine's, or those of its last merge
			a.out.Printf("  Merged %s with the changes in the table that the file lacks.\n", m.Path)
		} else {
			a.out.Printf("  Merged %s with the changes of %s.\n", m.Path, versionsWithAuthors(m.Versions))
		}
		a.printRenumbered(m)
	}
}

func (a *app) printRenumbered(m project.Merge) {
	if m.Renumbered > 0 {
		a.out.Printf("  Both sides gave new rows the same fid, so %s from here got another.\n", render.Count(m.Renumbered, "row"))
	}
}

func theirSide(c *project.Conflicts) string {
	if c.Remote {
		return "the remote's " + versionsWithAuthors(c.Theirs)
	}
	return versionsWithAuthors(c.Theirs)
}

// printConflicts prints up to most of each asset's conflicts, or all for zero.
func (a *app) printConflicts(all []*project.Conflicts, most int) {
	for _, asset := range all {
		a.out.Printf("%s: %s with %s\n", render.Bold.On(asset.Asset), render.Count(len(asset.List), "conflict"), theirSide(asset))
		table := &render.Table{Header: []string{"KEY", "COLUMN", "BASE", "OURS", "THEIRS"}, Indent: "  ", MaxWidth: 40}
		shown := asset.List[:min(cmp.Or(most, len(asset.List)), len(asset.List))]
		for _, c := range shown {
			value := func(side string, text *string) any {
				switch {
				case slices.Contains(c.Missing, side) && c.Kind == merge.DroppedColumn:
					return render.Red.On("(dropped)")
				case slices.Contains(c.Missing, side) && side != "base":
					return render.Red.On("(deleted)")
				case slices.Contains(c.Missing, side) && c.Kind == merge.WholeFile:
					return render.Dim.On("(no file)")
				case slices.Contains(c.Missing, side):
					return render.Dim.On("(no row)")
				case c.Kind == merge.DroppedColumn:
					return render.Yellow.On(fmt.Sprintf("(edited in %s)", render.Count(c.Rows, "row")))
				case text == nil:
					return render.Dim.On("(null)")
				}
				return *text
			}
			if c.Kind == merge.DroppedColumn {
				table.Row(c.Key, c.Key, "", value("ours", nil), value("theirs", nil))
			}
			key := c.Key
			for _, cell := range c.Cells {
				cell = withoutSharedStart(cell)
				table.Row(key, cell.Column, value("base", cell.Base), value("ours", cell.Ours), value("theirs", cell.Theirs))
				key = ""
			}
		}
		if a.out.Table(table); len(shown) < len(asset.List) {
			a.out.Printf("  and %s more\n", render.Number(len(asset.List)-len(shown)))
		}
	}
}

// withoutSharedStart cuts long values, such as geometries, so that a table shows the place where ours and theirs first differ.
func withoutSharedStart(cell merge.Cell) merge.Cell {
	const longestStart, context = 24, 12
	if cell.Ours == nil || cell.Theirs == nil {
		return cell
	}
	ours, theirs, shared := []rune(*cell.Ours), []rune(*cell.Theirs), 0
	for shared < min(len(ours), len(theirs)) && ours[shared] == theirs[shared] {
		shared++
	}
	for _, value := range []**string{&cell.Base, &cell.Ours, &cell.Theirs} {
		if shared > longestStart && *value != nil {
			if rest, ok := strings.CutPrefix(**value, string(ours[:shared-context])); ok {
				*value = new("…" + rest)
			}
		}
	}
	return cell
}
