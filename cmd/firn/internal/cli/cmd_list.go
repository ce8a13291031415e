package cli

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/internal/publish/stac"
	"github.com/firn/firn/project"
)

func newListCommand(a *app) *cobra.Command {
	var only string
	var trackedOnly, untrackedOnly bool
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the collections and their files",
		GroupID: groupProject,
		Example: `  firn list
  firn list -c roads --untracked-only`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, id, err := a.collection(only)
			if err != nil {
				return err
			}
			statuses, err := p.Status(cmd.Context(), id)
			if err != nil {
				return err
			}
			for i := range statuses {
				statuses[i].Files = slices.DeleteFunc(statuses[i].Files, func(f project.WorkingFile) bool {
					untracked := f.State == project.Untracked || f.State == project.Ignored
					return untracked && trackedOnly || !untracked && untrackedOnly
				})
			}
			statuses = slices.DeleteFunc(statuses, func(s project.CollectionStatus) bool { return s.ID == "" && len(s.Files) == 0 })
			return a.show(listData(p, statuses), func(out *render.Printer) {
				if len(statuses) == 0 || statuses[0].ID == "" {
					out.Printf(noCollections)
				}
				for _, s := range statuses {
					a.printHeading(s)
					out.Printf("\n")
					table := render.Table{Indent: "  ", Right: []int{2}}
					for _, file := range s.Files {
						table.Row(file.Path, stac.FormatOf(file.Path).Name, render.Bytes(sizeOf(p, s, file)), stateLabel(file))
					}
					out.Table(&table)
				}
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&only, "collection", "c", "", "list only the collection with this `id`")
	flags.BoolVar(&trackedOnly, "tracked-only", false, "list only tracked files")
	flags.BoolVar(&untrackedOnly, "untracked-only", false, "list only untracked files")
	exclusive(cmd, "tracked-only", "untracked-only")
	return cmd
}

// listData has Portolan's shape, in which files are grouped into items. An item here is a
// subfolder, or a file that is in none.
func listData(p *project.Project, statuses []project.CollectionStatus) object {
	counted := []project.State{project.Tracked, project.Untracked, project.Modified, project.Deleted}
	collections, totals := []object{}, map[project.State]int{}
	for _, s := range slices.DeleteFunc(slices.Clone(statuses), isLoose) {
		items, byID := []object{}, map[string]object{}
		for _, file := range s.Files {
			id, name, nested := strings.Cut(file.Path, "/")
			if !nested {
				id, name = strings.TrimSuffix(id, path.Ext(id)), id
			}
			item := byID[id]
			if item == nil {
				item = object{"id": id, "assets": []object{}, "tracked": 0, "untracked": 0, "modified": 0, "deleted": 0}
				items, byID[id] = append(items, item), item
			}
			item["assets"] = append(item["assets"].([]object),
				object{"path": name, "status": file.State, "format": stac.FormatOf(name).Name, "size": sizeOf(p, s, file)})
			state := file.State
			if state == project.Conflict || state == project.Renamed {
				state = project.Modified
			}
			if totals[state]++; slices.Contains(counted, state) {
				item[string(state)] = item[string(state)].(int) + 1
			}
		}
		collections = append(collections, object{"id": s.ID, "is_initialized": s.View != nil, "version": versionOrNull(s), "items": items})
	}
	summary := object{}
	for _, state := range counted {
		summary["total_"+string(state)] = totals[state]
	}
	return object{"collections": collections, "summary": summary, "other_files": looseFiles(statuses)}
}

// sizeOf is the working file's size, or without one the asset's.
func sizeOf(p *project.Project, s project.CollectionStatus, file project.WorkingFile) int64 {
	if info, err := os.Stat(filepath.Join(p.Root, s.Dir, file.Path)); err == nil {
		return info.Size()
	}
	if s.View == nil {
		return 0
	}
	return s.View.Assets[file.Key].Size
}
