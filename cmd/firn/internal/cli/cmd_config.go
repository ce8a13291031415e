package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/project"
)

func newConfigCommand(a *app) *cobra.Command {
	var only string
	child := func(use, short, example string, run func(ctx context.Context, p *project.Project, id string, args []string) error) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Example: example, Args: arguments, RunE: func(cmd *cobra.Command, args []string) error {
			p, id, err := a.collection(only)
			if err != nil {
				return err
			}
			return run(cmd.Context(), p, id, args)
		}}
	}
	cmd := parent(&cobra.Command{
		Use:     "config",
		Short:   "Read and change the project's settings",
		GroupID: groupProject,
		Long: `Read and change the settings in .portolan/config.yaml. A variable PORTOLAN_<KEY> overrides a
collection's setting, which overrides the project's. Firn acts on these:

  backend           iceberg or file; choosing iceberg carries every collection over
  contract          a contract file that every add must conform to
  publish_authors   true to have push publish who made each version`,
		Example: `  firn config list
  firn config set contract contracts/roads.yaml -c roads
  firn config set backend iceberg`,
	},
		child("set KEY VALUE", "Store a setting", "  firn config set contract contracts/roads.yaml -c roads", a.configSet),
		child("get KEY", "Print a setting", "  firn config get backend", a.configGet),
		child("list", "Show all settings, and the Iceberg catalog in use", "  firn config list -c roads", a.configList),
		child("unset KEY", "Remove a setting", "  firn config unset contract -c roads", a.configUnset),
	)
	cmd.PersistentFlags().StringVarP(&only, "collection", "c", "", "the settings of the collection of this `id`")
	return cmd
}

func (a *app) configSet(ctx context.Context, p *project.Project, id string, args []string) error {
	done, err := p.Set(ctx, args[0], args[1], id)
	if err != nil {
		return err
	}
	a.warn(done.Notices...)
	value := masked(args[0], done.Value)
	return a.show(object{"key": args[0], "value": value, "collection": orNull(id), "versions": a.versionsMade(done.Carried)}, func(out *render.Printer) {
		for _, o := range done.Carried {
			out.Printf("Carried %s over at %s  %s\n", render.Bold.On(o.Collection), o.View.Version.Number, render.Dim.On(summary(o.View)))
		}
		out.Printf("Set %s to %s%s.\n", args[0], value, forCollection(id))
	})
}

func (a *app) configGet(_ context.Context, p *project.Project, id string, args []string) error {
	setting := p.Setting(args[0], id)
	data := object{"key": args[0], "value": nil, "source": "default"}
	if setting.Source != "" {
		data["value"], data["source"] = masked(args[0], setting.Value), setting.Source
	}
	return a.show(data, func(out *render.Printer) {
		if setting.Source == "" {
			a.warn(args[0] + " is not set")
		} else {
			out.Printf("%s\n", data["value"])
		}
	})
}

func (a *app) configList(_ context.Context, p *project.Project, id string, _ []string) error {
	settings, catalog := p.Settings(id), map[string]project.Setting{}
	for key, setting := range settings {
		settings[key] = project.Setting{Value: masked(key, setting.Value), Source: setting.Source}
	}
	if !strings.EqualFold(settings["backend"].Value, project.File) {
		properties, err := p.CatalogSettings()
		if err != nil {
			return err
		}
		for _, property := range properties.Masked() {
			catalog[property.Key] = project.Setting{Value: property.Value, Source: property.Source}
		}
	}
	return a.show(object{"settings": settings, "catalog": catalog}, func(out *render.Printer) {
		out.Table(settingsTable("SETTING", settings))
		if len(catalog) > 0 {
			out.Printf("\nIceberg catalog %s:\n", render.Bold.On(collection.Namespace))
			out.Table(settingsTable("PROPERTY", catalog))
		}
	})
}

func (a *app) configUnset(ctx context.Context, p *project.Project, id string, args []string) error {
	removed, err := p.Unset(ctx, args[0], id)
	if err != nil {
		return err
	}
	return a.show(object{"key": args[0], "removed": removed}, func(out *render.Printer) {
		if removed {
			out.Printf("Unset %s%s.\n", args[0], forCollection(id))
		} else {
			out.Printf("%s was not set%s.\n", args[0], forCollection(id))
		}
	})
}

func settingsTable(heading string, settings map[string]project.Setting) *render.Table {
	table := &render.Table{Header: []string{heading, "VALUE", "FROM"}}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		table.Row(key, settings[key].Value, render.Dim.On(settings[key].Source))
	}
	return table
}

// masked hides a project setting that holds a secret. Users name these keys, so "key" alone does not make one.
func masked(key, value string) string {
	if lower := strings.ToLower(key); !strings.Contains(lower, "api") && !strings.Contains(lower, "access") {
		key = strings.ReplaceAll(lower, "key", "")
	}
	return lake.Setting{Key: key, Value: value}.Masked().Value
}

func forCollection(id string) string {
	if id == "" {
		return ""
	}
	return " for " + id
}
