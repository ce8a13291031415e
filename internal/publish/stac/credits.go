package stac

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Credits are the parts of metadata.yaml that appear only in the published STAC.
type Credits struct {
	SourceURL       string `yaml:"source_url"`
	Citation, DOI   string
	Attribution     string
	ProcessingNotes string `yaml:"processing_notes"`
	KnownIssues     any    `yaml:"known_issues"` // a text, or a list of them
}

// Or fills in the empty credits from those of the folder above.
func (c Credits) Or(above Credits) Credits {
	if c.KnownIssues == nil {
		c.KnownIssues = above.KnownIssues
	}
	return Credits{
		cmp.Or(c.SourceURL, above.SourceURL), cmp.Or(c.Citation, above.Citation), cmp.Or(c.DOI, above.DOI),
		cmp.Or(c.Attribution, above.Attribution), cmp.Or(c.ProcessingNotes, above.ProcessingNotes), c.KnownIssues,
	}
}

// Apply writes the credits into a document that is to be published.
func (c Credits) Apply(doc *Object) {
	issues, _ := c.KnownIssues.(string)
	if list, ok := c.KnownIssues.([]any); ok {
		for _, issue := range list {
			issues += fmt.Sprintln(issue)
		}
	}
	for i, text := range []string{c.Citation, c.DOI, c.Attribution, c.ProcessingNotes, issues} {
		if text = strings.TrimSpace(text); text != "" {
			doc.Set(creditMembers[i].key, text)
		}
	}
	if !isPublicURL(c.SourceURL) || doc.findLink("via") >= 0 {
		return
	}
	if isMirror(doc) {
		doc.addLink(link{Rel: "via", Href: c.SourceURL, Type: "text/html", Title: "Original source"})
	} else if doc.findLink("about") < 0 { // only a mirror may have a "via"
		doc.addLink(link{Rel: "about", Href: c.SourceURL, Type: "text/html", Title: "Source"})
	}
}

// creditMembers keep the credits in STAC, so that a clone publishes them too.
var creditMembers = [...]struct{ key, heading string }{
	{"firn:citation", "Citation"}, {"firn:doi", "DOI"}, {"firn:attribution", "Attribution"},
	{"firn:processing_notes", "Processing notes"}, {"firn:known_issues", "Known issues"},
}

func providersWith(doc *Object, role string) (found []Provider) {
	_ = doc.Get("providers", &found)
	return slices.DeleteFunc(found, func(p Provider) bool { return role != "" && !slices.Contains(p.Roles, role) })
}

func isMirror(doc *Object) bool {
	hosts, producers := providersWith(doc, "host"), providersWith(doc, "producer")
	return len(hosts) == 1 && len(producers) > 0 && !slices.ContainsFunc(producers, func(p Provider) bool {
		return strings.EqualFold(strings.TrimSpace(p.Name), strings.TrimSpace(hosts[0].Name))
	})
}

// Missing says what metadata.yaml must still give for a published collection to be valid.
func Missing(doc *Object) (wanted []string) {
	want := func(missing bool, what string) {
		if missing {
			wanted = append(wanted, what)
		}
	}
	hosts, license := providersWith(doc, "host"), doc.Text("license")
	official, _ := License(license, doc.findLink("license") >= 0)
	want(license != official, `a license (an SPDX id such as CC-BY-4.0, or "other" with a license_url)`)
	want(len(providersWith(doc, "producer")) == 0, "a provider with the role producer")
	want(len(hosts) != 1 || hosts[0].URL+hosts[0].Email == "", "exactly one provider with the role host and a url or email")
	want(isMirror(doc) && doc.findLink("via") < 0, "a source_url (because the host is not the producer)")
	return wanted
}
