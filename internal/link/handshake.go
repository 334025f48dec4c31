package link

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"tollgate/internal/conf"
)

const (
	magic         = "TOLLGATE"
	version       = 1
	challengeSize = 32
)

// The two sides of a connection. Each proves itself under its own name, so a proof cannot be reflected.
const (
	clientSide = "client"
	serverSide = "server"
)

// handshake proves that both sides hold the secret and mean the same cell, without sending either.
// Naming the cell catches an address that now belongs to another one.
func handshake(conn net.Conn, side string, secrets Secrets, cell string, deadline time.Time) error {
	if err := conn.SetDeadline(deadline); err != nil {
		return err
	}
	ours := append([]byte(magic), version)
	ours = append(ours, make([]byte, challengeSize)...)
	rand.Read(ours[len(magic)+1:])
	theirs, err := swap(conn, ours)
	if err != nil {
		return err
	}
	if !bytes.HasPrefix(theirs, []byte(magic)) {
		return errors.New("the peer does not speak the link protocol; check the port, and link:// against links://")
	}
	if v := theirs[len(magic)]; v != version {
		return fmt.Errorf("the peer speaks link version %d, and this program version %d", v, version)
	}

	proof := func(secret conf.Secret, side string, own, other []byte) []byte {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write(slices.Concat([]byte(side), own, other, []byte(cell)))
		return mac.Sum(nil)
	}
	peer := clientSide
	if side == clientSide {
		peer = serverSide
	}
	claimed, err := swap(conn, proof(secrets.Secret, side, ours, theirs))
	if err != nil {
		return err
	}
	holds := func(secret conf.Secret) bool {
		return secret != "" && hmac.Equal(claimed, proof(secret, peer, theirs, ours))
	}
	if !holds(secrets.Secret) && !holds(secrets.AlsoAccept) {
		return fmt.Errorf("the peer has another link.secret, or does not mean the cell %q", cell)
	}
	return conn.SetDeadline(time.Time{})
}

// swap sends ours and reads as many bytes back.
func swap(conn net.Conn, ours []byte) ([]byte, error) {
	theirs := make([]byte, len(ours))
	_, err := conn.Write(ours)
	if err == nil {
		_, err = io.ReadFull(conn, theirs)
	}
	if err != nil {
		return nil, fmt.Errorf("link handshake: %w", err)
	}
	return theirs, nil
}
