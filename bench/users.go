package bench

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"tollgate/client"
)

// NumberedUsers returns count users, each with the token that mint makes, or with none if mint is nil.
func NumberedUsers(count int, mint func(user string) (string, error)) ([]User, error) {
	users := make([]User, max(count, 0))
	for i := range users {
		users[i].Name = "user-" + strconv.Itoa(i)
		if mint != nil {
			var err error
			if users[i].Token, err = mint(users[i].Name); err != nil {
				return nil, err
			}
		}
	}
	return users, nil
}

// ReadUsers reads a file with one JWT on each line.
func ReadUsers(path, userClaim string) (users []User, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		user, err := client.UserOf(line, userClaim)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
		users = append(users, User{user, line})
	}
	return users, nil
}
