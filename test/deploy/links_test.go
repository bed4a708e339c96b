package deploy

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	markdownLink    = regexp.MustCompile(`\]\(([^)#]*)#?([^)]*)\)`)
	markdownHeading = regexp.MustCompile(`(?m)^#+ (.+)$`)
	codeBlock       = regexp.MustCompile("(?s)```.*?```")
	notInAnchor     = regexp.MustCompile(`[^\w -]`)
)

func TestManualLinksLeadSomewhere(t *testing.T) {
	pages, err := filepath.Glob(root + "/docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("no pages found: %v", err)
	}
	readme := readFile(t, root+"/README.md")
	for _, page := range pages {
		if !strings.Contains(readme, "(docs/"+filepath.Base(page)+")") {
			t.Errorf("the README does not list %s", page)
		}
	}
	for _, page := range append(pages, root+"/README.md") {
		for _, link := range markdownLink.FindAllStringSubmatch(prose(t, page), -1) {
			path, anchor := link[1], link[2]
			if strings.Contains(path, "://") {
				continue
			}
			target := page
			if path != "" {
				target = filepath.Join(filepath.Dir(page), path)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
}

func prose(t *testing.T, page string) string {
	t.Helper()
	return codeBlock.ReplaceAllString(readFile(t, page), "")
}

// anchors names a page's headings as GitHub does.
func anchors(t *testing.T, page string) (names []string) {
	t.Helper()
	for _, heading := range markdownHeading.FindAllStringSubmatch(prose(t, page), -1) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}
