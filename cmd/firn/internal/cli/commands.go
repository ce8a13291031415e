package cli

import "github.com/spf13/cobra"

// commands lists every command, in the order of "firn --help".
func commands(a *app) []*cobra.Command {
	return []*cobra.Command{
		// Everyday commands.
		newInitCommand(a),
		newAddCommand(a),
		newStatusCommand(a),
		newDiffCommand(a),
		newLogCommand(a),
		newRestoreCommand(a),
		newSwitchCommand(a),
		newMergeCommand(a),

		// Manage versions.
		newRemoveCommand(a),
		newVersionCommand(a),
		newBranchCommand(a),
		newConflictsCommand(a),
		newResolveCommand(a),
		newFollowCommand(a),
		newRefreshCommand(a),

		// Read data.
		newQueryCommand(a),
		newExportCommand(a),
		newBlameCommand(a),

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

		// Look after a project.
		newListCommand(a),
		newInfoCommand(a),
		newCheckCommand(a),
		newConfigCommand(a),
		newMaintainCommand(a),
		newRepairCommand(a),
	}
}
