package store

// Asked returns the text of each query that the reader has run.
func (r *Reader) Asked() (texts []string) {
	for text := range r.statements.Range {
		texts = append(texts, text.(string))
	}
	return texts
}

// Queued returns how many commands are waiting.
func (s *Store) Queued() int { return len(s.queue) }

// PostgresConfig returns how a URL would be connected to.
var PostgresConfig = postgresConfig
