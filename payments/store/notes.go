package store

import "github.com/go-json-experiment/json"

// Decode reads a note's body. No note reads as the zero T.
func Decode[T any](note *Note) (body T, err error) {
	if note != nil {
		err = json.Unmarshal([]byte(note.Body), &body)
	}
	return body, err
}

// PutNote saves a note, new or not.
func (tx *Tx) PutNote(name string, partition int, body any) error {
	text, err := json.Marshal(body, json.Deterministic(true))
	tx.Notes.Get(name)
	tx.Notes.Put(&Note{Name: name, Partition: partition, Body: string(text)})
	return err
}
