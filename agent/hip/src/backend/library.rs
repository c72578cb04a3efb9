//! Finding a vendor's shared libraries and their symbols.

use std::path::PathBuf;

use libloading::os::unix::{Library as Loaded, RTLD_LAZY, RTLD_LOCAL};

pub struct Library(Loaded);

/// Where a vendor's libraries are, besides the loader's own path.
pub struct Installation {
    /// A folder named by this variable goes before the loader's path.
    pub variable: &'static str,
    pub usual_folder: &'static str,
    /// Newest first.
    pub suffixes: &'static [&'static str],
}

impl Installation {
    pub fn open(&self, stem: &str) -> Result<Library, String> {
        let libraries_of = |root: PathBuf| [root.join("lib"), root.join("lib64")];
        let named = std::env::var_os(self.variable).into_iter().flat_map(|root| libraries_of(root.into()));
        let folders = named.chain([PathBuf::new()]).chain(libraries_of(self.usual_folder.into()));
        let mut failure = format!("{stem}.so was not found (set {} if it is installed)", self.variable);
        for path in
            folders.flat_map(|folder| self.suffixes.iter().map(move |to| folder.join(format!("{stem}{to}"))))
        {
            // SAFETY: the vendor's initialisers have no preconditions, and the library is never unloaded.
            match unsafe { Loaded::open(Some(&path), RTLD_LAZY | RTLD_LOCAL) } {
                Ok(library) => return Ok(Library(library)),
                Err(error) if path.is_absolute() && path.exists() => {
                    let cause =
                        std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
                    failure = format!("{} did not load: {cause}", path.display());
                }
                Err(_) => {}
            }
        }
        Err(failure)
    }
}

impl Library {
    /// The libraries that this executable was linked to.
    #[cfg(feature = "hip-sys")]
    pub fn linked() -> Library {
        Library(Loaded::this())
    }

    /// # Safety
    /// `F` must be the symbol's true function pointer type.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: the caller vouches for the type, and the pointer stays good as `self` is leaked.
        unsafe { self.0.get::<F>(name) }
            .map(|symbol| *symbol)
            .map_err(|_| format!("the runtime lacks {name}"))
    }

    /// Keeps the library loaded for good: unloading a GPU runtime crashes its threads.
    pub fn leak(self) -> &'static Library {
        Box::leak(Box::new(self))
    }
}
