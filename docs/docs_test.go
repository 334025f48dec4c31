package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`(?:^|[^!])\[[^\]]*\]\(([^):]+)\)`) // Within the repository, and no picture.
	mention     = regexp.MustCompile(`\bdocs/[\w-]+\.md(?:#[\w-]+)?`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func leadsSomewhere(root fs.FS, target string) bool {
	file, anchor, anchored := strings.Cut(target, "#")
	if !anchored {
		_, err := fs.Stat(root, file)
		return err == nil
	}
	text, _ := fs.ReadFile(root, file)
	return slices.ContainsFunc(heading.FindAllSubmatch(text, -1), func(h [][]byte) bool {
		return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(string(h[1])), ""), " ", "-") == anchor
	})
}

func TestEveryLinkAndMentionOfAPageLeadsSomewhere(t *testing.T) {
	root, checked := os.DirFS(".."), 0
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && (entry.Name()[0] == '.' || name == "dist") {
			return fs.SkipDir
		} else if err != nil || !slices.Contains([]string{".md", ".go", ".yml", ".yaml", ".html", ".tmpl"}, path.Ext(name)) {
			return err
		}
		text, err := fs.ReadFile(root, name)
		targets := mention.FindAllString(string(text), -1)
		if path.Ext(name) == ".md" {
			for _, found := range link.FindAllStringSubmatch(string(text), -1) {
				if found[1][0] == '#' {
					found[1] = path.Base(name) + found[1]
				}
				targets = append(targets, path.Join(path.Dir(name), found[1]))
			}
		}
		for _, target := range targets {
			if checked++; !leadsSomewhere(root, target) {
				t.Errorf("%s: %s leads nowhere", name, target)
			}
		}
		return err
	})
	if err != nil || checked < 100 {
		t.Errorf("%d links were checked: %v", checked, err)
	}
}
