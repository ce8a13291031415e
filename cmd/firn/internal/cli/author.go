package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/firn/firn/collection"
)

// authoring lists the commands that make a version or a rollback.
var authoring = []string{"add", "rm", "bump", "commit", "migrate", "rollback", "revert", "resolve", "merge"}

// withAuthorFlags gives --author to each of them, and returns the commands.
func withAuthorFlags(commands []*cobra.Command) []*cobra.Command {
	for _, cmd := range commands {
		withAuthorFlags(cmd.Commands())
		if !slices.Contains(authoring, cmd.Name()) || cmd.Flags().Lookup("author") != nil {
			continue
		}
		author, run := cmd.Flags().String("author", "", "the author's `name` (default: FIRN_AUTHOR, then Git's user)"), cmd.RunE
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			cmd.SetContext(collection.WithAuthor(cmd.Context(), *author))
			return run(cmd, args)
		}
	}
	return commands
}
