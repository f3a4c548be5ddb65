"""Mail: mailboxes and rounds (`post`), the way in from outside (`inlet`), and publishing (`topics`)."""
