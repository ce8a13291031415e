package cli

import (
	"context"
	"fmt"
	"net"
	"os"

	"github.com/spf13/cobra"

	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/internal/publish/site"
	"github.com/firn/firn/project"
)

func newPreviewCommand(a *app) *cobra.Command {
	opts := project.PushOptions{Preview: true}
	var port uint16
	cmd := &cobra.Command{
		Use:   "preview",
		Short: "Show the website that a push would publish",
		Long: `Build the catalog that a push would publish in a temporary folder, and serve it to this machine
until Ctrl-C. Edits that have not been added are not shown. Nothing goes to the remote.`,
		GroupID: groupShare,
		Example: `  firn preview
  firn preview -c roads --port 8000`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.runTransfer(cmd.Context(), &opts.RemoteOptions, func(ctx context.Context, p *project.Project) error {
				return a.preview(ctx, p, opts, port)
			})
		},
	}
	cmd.Flags().StringVarP(&opts.Collection, "collection", "c", "", "only the collection with this `id`")
	cmd.Flags().Uint16Var(&port, "port", 0, "listen on this `port`, not on any free one")
	cmd.Flags().BoolVar(&opts.NoTiles, "no-tiles", false, "make no vector tiles")
	return cmd
}

func (a *app) preview(ctx context.Context, p *project.Project, opts project.PushOptions, port uint16) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return fmt.Errorf("%w; give another --port, or none", err)
	}
	defer listener.Close()
	if opts.Address, err = os.MkdirTemp("", "firn-preview-"); err != nil {
		return err
	}
	defer os.RemoveAll(opts.Address)
	result, err := p.Push(ctx, opts)
	if err != nil {
		return err
	}
	a.warn(result.Notices...)
	address := "http://" + listener.Addr().String() + "/"
	announce := func(out *render.Printer) { out.Printf("The site is at %s until you press Ctrl-C.\n", address) }
	if a.json { // the envelope comes only at the end
		announce(a.log)
	}
	if err := a.show(object{"url": address, "notices": orEmpty(result.Notices)}, announce); err != nil {
		return err
	}
	return site.Serve(ctx, listener, opts.Address)
}
