package payments

import (
	"errors"
	"fmt"
	"slices"

	"tollgate/payments/store"
	"tollgate/payments/vault"
)

const keyNotes = "data-key/"

// A heldKey is a partition's data key, as its books had it in one epoch. A restore begins another.
type heldKey struct {
	*vault.Key
	epoch   int64
	wrapped vault.Wrapped
}

// key returns a partition's data key. It commits a new one before anything is sealed under it.
func (c *Core) key(partition int) (*vault.Key, error) {
	if held := c.keys[partition].Load(); held != nil && held.epoch == c.store.Epoch(partition) {
		return held.Key, nil
	}
	held := new(heldKey)
	if err := c.do(new(Caller), nil, func(w *work) (err error) {
		held.epoch = w.Partition(partition).Epoch
		return w.changeKey(partition, func(wrapped *vault.Wrapped) error {
			if wrapped.Master == "" {
				*wrapped = w.Vault.NewDataKey()
			}
			held.wrapped = *wrapped
			held.Key, err = w.Vault.Unwrap(*wrapped)
			return err
		})
	}, partition); err != nil {
		return nil, err
	}
	c.keys[partition].Store(held)
	return held.Key, nil
}

// unseal decrypts, also for a partition that has left since the text was read.
func (c *Core) unseal(partition int, purpose vault.Purpose, sealed string) (string, error) {
	if sealed == "" {
		return "", nil
	}
	key, err := c.key(partition)
	if held := c.keys[partition].Load(); err != nil && held != nil {
		key, err = held.Key, nil
	}
	if err != nil {
		return "", err
	}
	return key.OpenText(purpose, sealed)
}

func (w *work) changeKey(partition int, change func(*vault.Wrapped) error) error {
	name := fmt.Sprintf("%s%03d", keyNotes, partition)
	wrapped, err := store.Decode[vault.Wrapped](w.Notes.Get(name))
	if err != nil {
		return err
	}
	before := wrapped.Master
	if err := change(&wrapped); err != nil || wrapped.Master == before {
		return err
	}
	return w.PutNote(name, partition, wrapped)
}

// masters returns the id of the master key that each partition's data key is under.
func (c *Core) masters() (map[int]string, error) {
	notes, err := c.store.Notes(keyNotes)
	masters := map[int]string{}
	for _, note := range notes {
		wrapped, badNote := store.Decode[vault.Wrapped](note)
		masters[note.Partition], err = wrapped.Master, errors.Join(err, badNote)
	}
	return masters, err
}

// MasterKeys returns the ids of the master keys in force. The first is the one to wrap with.
func (c *Core) MasterKeys() []string { return c.settings.Load().Vault.IDs() }

// CheckMasterKeys refuses a config with which some of the books could not be read.
func (c *Core) CheckMasterKeys(config *vault.Config) error { return c.checkMasters(config.IDs()) }

func (c *Core) checkMasters(ids []string) error {
	masters, err := c.masters()
	for _, id := range masters {
		if !slices.Contains(ids, id) {
			return vault.ErrNoMaster
		}
	}
	return err
}

// Rewrap puts every data key under the first master key. It also puts back one that is in use and that the database
// has forgotten: a failover can take back that commit alone, which leaves no gap in a journal to fence the cell by.
func (c *Core) Rewrap() (more bool, err error) {
	masters, err := c.masters()
	if err != nil {
		return false, err
	}
	first, rewrapped := c.MasterKeys()[0], 0
	for partition := range c.keys {
		epoch, held := c.store.Epoch(partition), c.keys[partition].Load()
		id, stored := masters[partition]
		if id == first || epoch == 0 || !stored && (held == nil || held.epoch != epoch) {
			continue
		}
		if failure := c.do(new(Caller), nil, func(w *work) error {
			return w.changeKey(partition, func(wrapped *vault.Wrapped) (err error) {
				if wrapped.Master == "" && !stored {
					*wrapped = held.wrapped
				}
				*wrapped, err = w.Vault.Rewrap(*wrapped)
				return err
			})
		}, partition); failure != nil {
			err = failure
		} else if stored { // Otherwise it may only have been made since the keys were read.
			rewrapped++
		}
	}
	// Operators remove the old master key on this word, so the books are read again for any key that was being made under it.
	if rewrapped > 0 && err == nil {
		if err = c.checkMasters([]string{first}); err == nil {
			c.log.Info("every data key is under the first master key", "rewrapped", rewrapped)
		} else if errors.Is(err, vault.ErrNoMaster) {
			return true, nil
		}
	}
	return false, err
}
