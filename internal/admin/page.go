package admin

import (
	"embed"

	"github.com/labstack/echo/v4"
)

// The page is served as it is written, with no build step.
//
//go:embed page
var page embed.FS

func servePage(router *echo.Echo, guard echo.MiddlewareFunc) {
	files := echo.MustSubFS(page, "page")
	router.GET("/", echo.StaticFileHandler("index.html", files), guard)
	router.GET("/page/*", echo.StaticDirectoryHandler(files, false), guard)
}
