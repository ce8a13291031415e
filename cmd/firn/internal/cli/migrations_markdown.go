package cli

import (
	"strings"

	"github.com/firn/firn/change"
	"github.com/firn/firn/cmd/firn/internal/render"
)

// printMarkdownPlan writes a plan as a comment for a pull request.
func printMarkdownPlan(out *render.Printer, runs []*namespaceRun) {
	out.Printf("## Migration plan\n\n| Namespace | Migrations | Highest risk | Drifted tables |\n|---|---|---|---|\n")
	for _, run := range runs {
		highest, risk := change.Safe, "none"
		for _, result := range run.results {
			highest = max(highest, result.Risk)
			risk = emphasised(highest.String(), highest)
		}
		if run.err != nil {
			risk = "**would fail**"
		}
		out.Printf("| %s | %d | %s | %d |\n", codeSpan(run.namespace), len(run.results), risk, len(run.drift))
	}
	for _, run := range runs {
		if len(run.results)+len(run.drift) == 0 && run.err == nil {
			continue
		}
		out.Printf("\n### %s\n", codeSpan(run.namespace))
		for _, result := range run.results {
			out.Printf("\n**%s** %s\n", result.Version, codeSpan(result.Description))
			if len(result.Steps) > 0 {
				out.Printf("\n| Table | Risk | Change |\n|---|---|---|\n")
			}
			for _, step := range result.Steps {
				cell := strings.NewReplacer("|", `\|`).Replace
				out.Printf("| %s | %s | %s |\n", cell(codeSpan(step.Table)), emphasised(stepMark(step), step.Risk), cell(codeSpan(stepText(step))))
			}
			for _, warning := range result.Warnings {
				out.Printf("\nNote: %s\n", codeSpan(warning))
			}
		}
		for _, drift := range run.drift {
			out.Printf("\n**Drift** in %s:\n\n", codeSpan(drift.Table))
			for _, difference := range drift.Differences {
				out.Printf("- %s\n", codeSpan(difference.String()))
			}
		}
		if run.err != nil {
			out.Printf("\n**Would fail:** %s\n", codeSpan(run.err.Error()))
		}
	}
}

func emphasised(text string, risk change.Risk) string {
	if risk >= change.Destructive {
		return "**" + text + "**"
	}
	return text
}

// codeSpan keeps a user's text from being read as Markdown, HTML or a mention.
func codeSpan(text string) string {
	text, fence := strings.Join(strings.Fields(text), " "), "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if fence != "`" || text == "" {
		text = " " + text + " "
	}
	return fence + text + fence
}
