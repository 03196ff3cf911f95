package admin

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/labstack/echo/v4"

	"spillway/internal/config"
	"spillway/internal/httpserve"
)

// pagePolicy lets a page use nothing but this port's own files, and be framed by no other.
const pagePolicy = "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// guard stands before all but the health paths. A browser on this machine can reach
// loopback for any page, from another origin or under a name that the page's owner
// has pointed here. It cannot know a token, though it may add one that its user typed.
func guard(token config.Token) echo.MiddlewareFunc {
	origins := http.NewCrossOriginProtection()
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			r, header := c.Request(), c.Response().Header()
			header.Set(echo.HeaderContentSecurityPolicy, pagePolicy)
			header.Set(echo.HeaderXContentTypeOptions, "nosniff")
			header.Set(echo.HeaderCacheControl, "no-store")
			switch {
			case token.IsSet() && !carries(r, token):
				// Basic has a browser ask for the token, as the password.
				header[echo.HeaderWWWAuthenticate] = []string{"Bearer", `Basic realm="spillway: any name, and admin.token as the password", charset="UTF-8"`}
				return c.JSON(http.StatusUnauthorized, httpserve.Failure{Error: httpserve.WrongToken})
			case !token.IsSet() && !needsNoDNS(r.Host):
				return c.JSON(http.StatusForbidden, httpserve.Failure{Error: "without admin.token, call this node by its IP address or as localhost"})
			case origins.Check(r) != nil:
				return c.JSON(http.StatusForbidden, httpserve.Failure{Error: "a web page of another origin may not operate this node"})
			}
			return next(c)
		}
	}
}

func carries(r *http.Request, token config.Token) bool {
	if _, password, isBasic := r.BasicAuth(); isBasic {
		return token.Matches(config.DigestOf(password))
	}
	return httpserve.Tokens{token}.Admit(r)
}

func needsNoDNS(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	_, err := netip.ParseAddr(host)
	return err == nil || strings.EqualFold(host, "localhost")
}
