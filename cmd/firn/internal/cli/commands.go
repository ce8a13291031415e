package cli

import "github.com/spf13/cobra"

// commands lists every command, in the order of "firn --help".
func commands(a *app) []*cobra.Command {
	return []*cobra.Command{
		// Set up and look round.
		newInitCommand(a),
		newStatusCommand(a),
		newListCommand(a),
		newInfoCommand(a),
		newCheckCommand(a),
		newConfigCommand(a),
		newRepairCommand(a),
		newMaintainCommand(a),

		// Version data.
		newAddCommand(a),
		newRemoveCommand(a),
		newVersionCommand(a),
		newRestoreCommand(a),
		newConflictsCommand(a),
		newResolveCommand(a),
		newFollowCommand(a),
		newRefreshCommand(a),

		// Read data.
		newLogCommand(a),
		newDiffCommand(a),
		newBlameCommand(a),
		newQueryCommand(a),
		newExportCommand(a),

		// Migrate schemas.
		newInspectCommand(a),
		newRevisionCommand(a),
		newPlanCommand(a),
		newMigrateCommand(a),
		newRollbackCommand(a),
		newHistoryCommand(a),
		newStampCommand(a),
		newImportMigrationsCommand(a),

		// Publish and scale out.
		newPreviewCommand(a),
		newPushCommand(a),
		newPullCommand(a),
		newCloneCommand(a),
		newStageCommand(a),
		newCommitCommand(a),
	}
}
