package conf

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"
)

// PollEvery is how often watched files are read. Comparing content, rather than asking for events,
// sees every way that a file changes: in place, by rename, by symlink swap, on a network mount.
const PollEvery = 200 * time.Millisecond

// Changed returns a channel that is closed once the files differ from what was loaded and have held still
// for a poll, so that a file caught half written is not loaded. Watching stops with ctx.
func (s *Source) Changed(ctx context.Context) <-chan struct{} {
	changed := make(chan struct{})
	go func() {
		ticker := time.NewTicker(PollEvery)
		defer ticker.Stop()
		for last := s.files; ; {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			current := make(map[string][]byte, len(s.files))
			for path := range s.files {
				current[path], _ = readBounded(path) // A failure is a change too; the next Load reports it.
			}
			if !maps.EqualFunc(current, s.files, bytes.Equal) && maps.EqualFunc(current, last, bytes.Equal) {
				close(changed)
				return
			}
			last = current
		}
	}()
	return changed
}

// ChangedFiles lists the files named by both configs, such as keys and certificates, whose content differs.
func (s *Source) ChangedFiles(before *Source) []string {
	var paths []string
	for path, content := range s.files {
		if was, ok := before.files[path]; ok && path != s.path && !bytes.Equal(was, content) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}
