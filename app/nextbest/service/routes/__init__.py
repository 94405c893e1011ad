"""The API's routes. A new module's router is added to the application in `service.app`."""
