package client

import (
	"fmt"

	"github.com/golang-jwt/jwt/v5"
)

// UserOf returns the user that a token names, which a signature must cover. It does not verify the token.
func UserOf(token, userClaim string) (string, error) {
	claims := jwt.MapClaims{}
	if _, _, err := jwt.NewParser(jwt.WithJSONNumber()).ParseUnverified(token, claims); err != nil || claims[userClaim] == nil {
		return "", fmt.Errorf("this is not a JWT with a %s claim", userClaim)
	}
	return fmt.Sprint(claims[userClaim]), nil
}
